// Finds the rest of epitaph: behind the init in the same file, or in a directory beside it.
// lib/process/init/payload.ts defines both layouts.
#include "init.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAGIC "epitaph1"
#define PARTS_DIRECTORY "epitaph.parts"

struct trailer {
  uint64_t count, file_size;
  char magic[sizeof MAGIC - 1];
};

static bool read_index(struct payload *payload) {
  struct stat file;
  struct trailer trailer;
  if (fstat(payload->fd, &file) < 0) return false;
  off_t end = file.st_size - (off_t)sizeof trailer;
  if (pread(payload->fd, &trailer, sizeof trailer, end) != sizeof trailer) return false;
  if (memcmp(trailer.magic, MAGIC, sizeof trailer.magic) != 0) return false;
  if (trailer.file_size != (uint64_t)file.st_size) return false;
  if (trailer.count < PART_FIRST_LIBRARY || trailer.count > MAX_PARTS) return false;

  payload->count = trailer.count;
  ssize_t size = (ssize_t)(trailer.count * sizeof(struct part));
  return pread(payload->fd, payload->parts, (size_t)size, end - size) == size;
}

static bool find_directory(struct payload *payload) {
  int length = (int)(strrchr(payload->path, '/') - payload->path);
  snprintf(payload->directory, sizeof payload->directory, "%.*s/" PARTS_DIRECTORY, length, payload->path);
  return access(payload->directory, F_OK) == 0;
}

void payload_find(struct payload *payload) {
  bool has_proc = readlink("/proc/self/exe", payload->path, sizeof payload->path - 1) > 0;
  if (!has_proc && !realpath((const char *)getauxval(AT_EXECFN), payload->path)) {
    fail("cannot find its own file: %s; mount /proc", strerror(errno));
  }

  payload->fd = above_stdio(open(has_proc ? "/proc/self/exe" : payload->path, O_RDONLY | O_CLOEXEC));
  if (payload->fd < 0) {
    const char *fix = errno == EMFILE ? "raise the limit on open files (ulimit -n)" : "give it mode 0755";
    fail("cannot read %s: %s; %s", payload->path, strerror(errno), fix);
  }
  if (read_index(payload)) {
    if (!has_proc) fail("the single file needs /proc; mount it, or " TRY_UNPACKED);
    return;
  }

  close(payload->fd);
  payload->fd = -1;
  if (!find_directory(payload)) {
    fail("%s is incomplete: it was truncated or stripped, or moved away from its " PARTS_DIRECTORY
         "; copy it again, and do not strip it",
         payload->path);
  }
}
