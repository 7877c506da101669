// The loader takes a library only as a whole file, so each is copied to a memfd. Those pages would count against the
// container's memory for good, so once the loader is done, the same bytes are mapped from our own file instead.
#include "loader.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <unistd.h>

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

static int copy_to_memory(const struct part *part) {
  int fd = memfd_create(part->name, MFD_CLOEXEC);
  if (fd < 0) loader_refused("make a file in memory");
  off_t offset = (off_t)part->offset, end = offset + (off_t)part->size;
  while (offset < end) {
    if (sendfile(fd, payload_fd, &offset, (size_t)(end - offset)) <= 0) loader_refused("copy its libraries");
  }
  return fd;
}

// Returns the LD_PRELOAD entry that names the copies.
char *libraries_offer(const struct payload *payload) {
  static char preload[sizeof "LD_PRELOAD=" + MAX_PARTS * sizeof libraries->path];
  char *end = stpcpy(preload, "LD_PRELOAD=");
  payload_fd = payload->fd;
  page = (uint64_t)getpagesize();

  for (size_t part = PART_FIRST_LIBRARY; part < payload->count; part++) {
    struct library *library = &libraries[library_count++];
    library->part = &payload->parts[part];
    loader_read_elf(payload, part, &library->elf);
    library->fd = copy_to_memory(library->part);
    snprintf(library->path, sizeof library->path, "/proc/self/fd/%d", library->fd);
    end = stpcpy(stpcpy(end, library->path), " ");
  }

  // The loader would pass over a library that it may not use, and take the image's own in its place.
  int probe = open(libraries->path, O_RDONLY);
  if (probe < 0) loader_refused("open its libraries through /proc");
  void *code = mmap(NULL, page, PROT_READ | PROT_EXEC, MAP_PRIVATE, probe, 0);
  if (code == MAP_FAILED) loader_refused("run code from a file in memory");
  munmap(code, page);
  close(probe);
  return preload;
}

// From here on, thread-local storage belongs to Node's C library. Nothing below may call what could set errno.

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
    long mapped = machine_syscall(SYS_mmap, (long)start, (long)(end - start), protection_of(segment),
                                  MAP_PRIVATE | MAP_FIXED, payload_fd, (long)(library->part->offset + offset));
    if (mapped != (long)start) return;
  }
  // The writable segment is still backed by the copy. Everything before it can go.
  machine_syscall(SYS_fallocate, library->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, (long)writable, 0, 0);
}

void libraries_give_back(const Elf64_Dyn *dynamic) {
  while (dynamic->d_tag != DT_NULL && dynamic->d_tag != DT_DEBUG) dynamic++;
  const struct r_debug *debug = dynamic->d_tag == DT_DEBUG ? (const struct r_debug *)dynamic->d_un.d_ptr : NULL;

  for (const struct library *library = libraries; library < libraries + library_count; library++) {
    for (const struct link_map *loaded = debug ? debug->r_map : NULL; loaded; loaded = loaded->l_next) {
      if (strcmp(loaded->l_name, library->path) == 0) remap(library, loaded->l_addr);
    }
    machine_syscall(SYS_close, library->fd, 0, 0, 0, 0, 0);
  }
  machine_syscall(SYS_close, payload_fd, 0, 0, 0, 0, 0);
}
