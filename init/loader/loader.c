// What the kernel does in execve, but for a program and a loader that lie inside another file.
#include "loader.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#define MAX_AUXILIARY_WORDS 128

static uintptr_t program_entry;
static const Elf64_Dyn *program_dynamic;

_Noreturn void loader_refused(const char *step) {
  fail("this host does not let the one-file form %s (%s); " TRY_UNPACKED, step, strerror(errno));
}

void loader_read_elf(const struct payload *payload, size_t part, struct elf *elf) {
  off_t start = (off_t)payload->parts[part].offset;
  Elf64_Ehdr *header = &elf->header;
  if (pread(payload->fd, header, sizeof *header, start) != sizeof *header ||
      memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || header->e_phnum > MAX_SEGMENTS ||
      pread(payload->fd, elf->segments, sizeof elf->segments, start + (off_t)header->e_phoff) != sizeof elf->segments) {
    fail("%s is damaged; copy it again", payload->path);
  }
}

static uintptr_t map(uintptr_t address, size_t size, int protection, int flags, int fd, uint64_t offset) {
  void *mapped = mmap((void *)address, size, protection, MAP_PRIVATE | flags, fd, (off_t)offset);
  if (mapped == MAP_FAILED) loader_refused("map its own code");
  return (uintptr_t)mapped;
}

// Claims the addresses that the segments span. Returns what to add to an address in the file.
static uintptr_t reserve(const struct elf *elf, uint64_t page) {
  uint64_t low = UINT64_MAX, high = 0;
  for (const Elf64_Phdr *segment = elf->segments; segment < elf->segments + elf->header.e_phnum; segment++) {
    if (segment->p_type != PT_LOAD) continue;
    if (segment->p_vaddr < low) low = round_down(segment->p_vaddr, page);
    if (segment->p_vaddr + segment->p_memsz > high) high = round_up(segment->p_vaddr + segment->p_memsz, page);
  }
  bool fixed = elf->header.e_type == ET_EXEC;
  return map(fixed ? low : 0, high - low, PROT_NONE, MAP_ANONYMOUS | (fixed ? MAP_FIXED_NOREPLACE : 0), -1, 0) - low;
}

static uintptr_t map_part(const struct payload *payload, size_t part, struct elf *elf) {
  uint64_t page = (uint64_t)getpagesize();
  loader_read_elf(payload, part, elf);
  uintptr_t bias = reserve(elf, page);

  for (const Elf64_Phdr *segment = elf->segments; segment < elf->segments + elf->header.e_phnum; segment++) {
    if (segment->p_type != PT_LOAD) continue;
    uintptr_t address = bias + segment->p_vaddr, start = round_down(address, page);
    uintptr_t file_end = address + segment->p_filesz, zero_pages = round_up(file_end, page);
    uintptr_t memory_end = round_up(address + segment->p_memsz, page);
    uint64_t offset = payload->parts[part].offset + round_down(segment->p_offset, page);
    map(start, zero_pages - start, protection_of(segment), MAP_FIXED, payload->fd, offset);
    if (segment->p_memsz == segment->p_filesz) continue;

    memset((void *)file_end, 0, zero_pages - file_end);
    if (memory_end > zero_pages) {
      map(zero_pages, memory_end - zero_pages, protection_of(segment), MAP_FIXED | MAP_ANONYMOUS, -1, 0);
    }
  }
  return bias;
}

static uintptr_t address_of(const struct elf *elf, uint32_t type) {
  for (size_t i = 0; i < elf->header.e_phnum; i++) {
    if (elf->segments[i].p_type == type) return elf->segments[i].p_vaddr;
  }
  return 0;
}

static size_t count_of(char **strings) {
  size_t count = 0;
  while (strings[count]) count++;
  return count;
}

// The kernel put it behind the environment. A C library that drops variables leaves more than one NULL between them.
static const Elf64_auxv_t *own_auxiliary_vector(void) {
  char **word = environ + count_of(environ);
  while (!*word) word++;
  return (const Elf64_auxv_t *)word;
}

_Noreturn void loader_run(const struct payload *payload, char **arguments, char **environment) {
  struct elf program, loader;
  uintptr_t program_bias = map_part(payload, PART_SUPERVISOR, &program);
  uintptr_t loader_bias = map_part(payload, PART_LOADER, &loader);
  program_entry = program_bias + program.header.e_entry;
  program_dynamic = (const Elf64_Dyn *)(program_bias + address_of(&program, PT_DYNAMIC));

  // The new stack is the rest of this one, so it grows as a main thread's should.
  size_t argc = count_of(arguments), envc = count_of(environment);
  uintptr_t stack[1 + argc + 1 + envc + 1 + MAX_AUXILIARY_WORDS] __attribute__((aligned(16)));
  stack[0] = argc;
  void *end = mempcpy(stack + 1, arguments, (argc + 1) * sizeof *arguments);
  Elf64_auxv_t *entry = mempcpy(end, environment, (envc + 1) * sizeof *environment);

  for (const Elf64_auxv_t *own = own_auxiliary_vector(); (*entry = *own).a_type != AT_NULL; own++, entry++) {
    uint64_t *value = &entry->a_un.a_val;
    if (entry->a_type == AT_PHDR) *value = program_bias + address_of(&program, PT_PHDR);
    if (entry->a_type == AT_PHNUM) *value = program.header.e_phnum;
    if (entry->a_type == AT_BASE) *value = loader_bias;
    if (entry->a_type == AT_ENTRY) *value = (uintptr_t)machine_detour;
    // In secure mode the loader would ignore LD_PRELOAD. No part of this environment comes from the caller.
    if (entry->a_type == AT_SECURE) *value = 0;
  }
  machine_jump(loader_bias + loader.header.e_entry, stack);
}

// Runs when the loader has linked everything, just before Node's first instruction.
uintptr_t loader_finish(void) {
  libraries_give_back(program_dynamic);
  return program_entry;
}
