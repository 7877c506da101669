// Starts Node from inside our own file, in an image that may have no C library. It does what the kernel does in execve,
// but for a program and a dynamic loader that lie inside another file.
#include "init.h"

#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MAX_SEGMENTS 24
#define MAX_AUXILIARY_WORDS 128

struct elf {
  Elf64_Ehdr header;
  Elf64_Phdr segments[MAX_SEGMENTS];
};

struct library {
  char path[sizeof "/proc/self/fd/2147483647"];
  int fd;
  const struct part *part;
  struct elf elf;
};

static struct library libraries[MAX_PARTS];
static size_t library_count;
static int payload_fd;
static uint64_t page;
static uintptr_t program_entry;
static const Elf64_Dyn *program_dynamic;

// Only these three functions differ between processors. At a program's entry point, one register holds a function to
// call at exit: jump_to_entry clears that register, and entry_hook keeps the value that the dynamic loader put there.
_Noreturn void jump_to_entry(uintptr_t entry, uintptr_t *stack);
// An entry point that calls after_linking, and jumps to the address that it returns.
void entry_hook(void);
long raw_syscall(long number, long a, long b, long c, long d, long e, long f);

#define FUNCTION(name) \
  ".text\n.p2align 4\n.globl " #name "\n.hidden " #name "\n.type " #name ", %function\n" #name ":\n"

#if defined(__x86_64__)

__asm__(FUNCTION(jump_to_entry) "mov %rsi, %rsp\n xor %edx, %edx\n jmp *%rdi\n");
__asm__(FUNCTION(entry_hook) "mov %rdx, %rbx\n call after_linking\n mov %rbx, %rdx\n jmp *%rax\n");
__asm__(FUNCTION(raw_syscall) "mov %rdi, %rax\n mov %rsi, %rdi\n mov %rdx, %rsi\n mov %rcx, %rdx\n"
                              "mov %r8, %r10\n mov %r9, %r8\n mov 8(%rsp), %r9\n syscall\n ret\n");

#elif defined(__aarch64__)

__asm__(FUNCTION(jump_to_entry) "mov sp, x1\n mov x16, x0\n mov x0, #0\n br x16\n");
__asm__(FUNCTION(entry_hook) "mov x19, x0\n bl after_linking\n mov x16, x0\n mov x0, x19\n br x16\n");
__asm__(FUNCTION(raw_syscall) "mov x8, x0\n mov x0, x1\n mov x1, x2\n mov x2, x3\n"
                              "mov x3, x4\n mov x4, x5\n mov x5, x6\n svc #0\n ret\n");

#else
#error "the init supports x86-64 and arm64"
#endif

static uint64_t round_down(uint64_t value, uint64_t unit) { return value & ~(unit - 1); }
static uint64_t round_up(uint64_t value, uint64_t unit) { return round_down(value + unit - 1, unit); }

static int protection_of(const Elf64_Phdr *segment) {
  return (segment->p_flags & PF_R ? PROT_READ : 0) | (segment->p_flags & PF_W ? PROT_WRITE : 0) |
         (segment->p_flags & PF_X ? PROT_EXEC : 0);
}

static _Noreturn void fail_refused(const char *step) {
  fail("this host does not let the single file %s (%s); " TRY_UNPACKED, step, strerror(errno));
}

static void read_elf(const struct payload *payload, size_t part, struct elf *elf) {
  off_t start = (off_t)payload->parts[part].offset;
  Elf64_Ehdr *header = &elf->header;
  if (pread(payload->fd, header, sizeof *header, start) != sizeof *header ||
      memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || header->e_phnum > MAX_SEGMENTS ||
      pread(payload->fd, elf->segments, sizeof elf->segments, start + (off_t)header->e_phoff) != sizeof elf->segments) {
    fail("%s is damaged; copy it again", payload->path);
  }
}

static int copy_to_memory(const struct part *part) {
  int fd = memfd_create(part->name, MFD_CLOEXEC);
  if (fd < 0) fail_refused("make a file in memory");
  off_t offset = (off_t)part->offset, end = offset + (off_t)part->size;
  while (offset < end) {
    if (sendfile(fd, payload_fd, &offset, (size_t)(end - offset)) <= 0) fail_refused("copy its libraries");
  }
  return fd;
}

// The dynamic loader takes a library only as a whole file, so each is copied to a memfd. Returns the LD_PRELOAD entry
// that names the copies. Their pages would count against the container's memory for good, so after_linking maps the
// same bytes from our own file instead.
static char *copy_libraries(const struct payload *payload) {
  static char preload[sizeof "LD_PRELOAD=" + MAX_PARTS * sizeof libraries->path];
  char *end = stpcpy(preload, "LD_PRELOAD=");
  payload_fd = payload->fd;

  for (size_t part = PART_FIRST_LIBRARY; part < payload->count; part++) {
    struct library *library = &libraries[library_count++];
    library->part = &payload->parts[part];
    read_elf(payload, part, &library->elf);
    library->fd = copy_to_memory(library->part);
    snprintf(library->path, sizeof library->path, "/proc/self/fd/%d", library->fd);
    end = stpcpy(stpcpy(end, library->path), " ");
  }

  // The dynamic loader would skip a library that it may not use, and load the image's own in its place.
  int probe = open(libraries->path, O_RDONLY);
  if (probe < 0) fail_refused("open its libraries through /proc");
  void *code = mmap(NULL, page, PROT_READ | PROT_EXEC, MAP_PRIVATE, probe, 0);
  if (code == MAP_FAILED) fail_refused("run code from a file in memory");
  munmap(code, page);
  close(probe);
  return preload;
}

static uintptr_t map(uintptr_t address, size_t size, int protection, int flags, int fd, uint64_t offset) {
  void *mapped = mmap((void *)address, size, protection, MAP_PRIVATE | flags, fd, (off_t)offset);
  if (mapped == MAP_FAILED) fail_refused("map its own code");
  return (uintptr_t)mapped;
}

// Reserves the addresses that the segments span. Returns the bias: what to add to an address in the file.
static uintptr_t reserve(const struct elf *elf) {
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
  read_elf(payload, part, elf);
  uintptr_t bias = reserve(elf);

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

// The kernel puts the vector behind the environment. A C library that drops variables leaves several NULLs between the
// two.
static const Elf64_auxv_t *own_auxiliary_vector(void) {
  char **word = environ + count_of(environ);
  while (!*word) word++;
  return (const Elf64_auxv_t *)word;
}

// Runs Node with `name` as its only argument, and with LD_PRELOAD added to `environment`.
_Noreturn void loader_run(const struct payload *payload, char *name, char **environment) {
  page = (uint64_t)getpagesize();
  char *preload = copy_libraries(payload);
  struct elf program, loader;
  uintptr_t program_bias = map_part(payload, PART_SUPERVISOR, &program);
  uintptr_t loader_bias = map_part(payload, PART_LOADER, &loader);
  program_entry = program_bias + program.header.e_entry;
  program_dynamic = (const Elf64_Dyn *)(program_bias + address_of(&program, PT_DYNAMIC));

  // Node's stack is the rest of this one, so it can grow as a main thread's should. It starts with argc, argv, the
  // environment and the auxiliary vector.
  const uintptr_t head[] = {1, (uintptr_t)name, 0, (uintptr_t)preload};
  size_t envc = count_of(environment);
  uintptr_t stack[COUNT(head) + envc + 1 + MAX_AUXILIARY_WORDS] __attribute__((aligned(16)));
  Elf64_auxv_t *entry = mempcpy(mempcpy(stack, head, sizeof head), environment, (envc + 1) * sizeof *environment);

  for (const Elf64_auxv_t *own = own_auxiliary_vector(); (*entry = *own).a_type != AT_NULL; own++, entry++) {
    uint64_t *value = &entry->a_un.a_val;
    if (entry->a_type == AT_PHDR) *value = program_bias + address_of(&program, PT_PHDR);
    if (entry->a_type == AT_PHNUM) *value = program.header.e_phnum;
    if (entry->a_type == AT_BASE) *value = loader_bias;
    if (entry->a_type == AT_ENTRY) *value = (uintptr_t)entry_hook;
    // In secure mode the loader would ignore LD_PRELOAD. No part of this environment comes from the caller.
    if (entry->a_type == AT_SECURE) *value = 0;
  }
  jump_to_entry(loader_bias + loader.header.e_entry, stack);
}

// The functions below run after thread-local storage has passed to Node's C library. They must call nothing that could
// set errno.

static void remap(const struct library *library, uintptr_t bias) {
  uint64_t writable = round_down(library->part->size, page);
  const struct elf *elf = &library->elf;
  for (const Elf64_Phdr *segment = elf->segments; segment < elf->segments + elf->header.e_phnum; segment++) {
    if (segment->p_type != PT_LOAD) continue;
    uint64_t offset = round_down(segment->p_offset, page);
    if (segment->p_flags & PF_W) {
      if (offset < writable) writable = offset;
      continue;
    }
    uintptr_t address = bias + segment->p_vaddr, start = round_down(address, page);
    uintptr_t end = round_up(address + segment->p_filesz, page);
    long mapped = raw_syscall(SYS_mmap, (long)start, (long)(end - start), protection_of(segment),
                              MAP_PRIVATE | MAP_FIXED, payload_fd, (long)(library->part->offset + offset));
    if (mapped != (long)start) return;
  }
  // The writable segment is still backed by the copy. Everything before it can go.
  raw_syscall(SYS_fallocate, library->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, (long)writable, 0, 0);
}

// Runs when the dynamic loader has linked everything, just before Node's first instruction. Frees the libraries' copies,
// and returns Node's entry point.
uintptr_t after_linking(void) {
  const Elf64_Dyn *dynamic = program_dynamic;
  while (dynamic->d_tag != DT_NULL && dynamic->d_tag != DT_DEBUG) dynamic++;
  const struct r_debug *debug = dynamic->d_tag == DT_DEBUG ? (const struct r_debug *)dynamic->d_un.d_ptr : NULL;

  for (const struct library *library = libraries; library < libraries + library_count; library++) {
    for (const struct link_map *loaded = debug ? debug->r_map : NULL; loaded; loaded = loaded->l_next) {
      if (strcmp(loaded->l_name, library->path) == 0) remap(library, loaded->l_addr);
    }
    raw_syscall(SYS_close, library->fd, 0, 0, 0, 0, 0);
  }
  raw_syscall(SYS_close, payload_fd, 0, 0, 0, 0, 0);
  return program_entry;
}
