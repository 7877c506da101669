// Starting Node from inside our own file, in an image that may have no C library.
#pragma once

#include "../init.h"

#include <link.h>
#include <sys/mman.h>

#define MAX_SEGMENTS 24

struct elf {
  Elf64_Ehdr header;
  Elf64_Phdr segments[MAX_SEGMENTS];
};

static inline uint64_t round_down(uint64_t value, uint64_t unit) { return value & ~(unit - 1); }
static inline uint64_t round_up(uint64_t value, uint64_t unit) { return round_down(value + unit - 1, unit); }

static inline int protection_of(const Elf64_Phdr *segment) {
  return (segment->p_flags & PF_R ? PROT_READ : 0) | (segment->p_flags & PF_W ? PROT_WRITE : 0) |
         (segment->p_flags & PF_X ? PROT_EXEC : 0);
}

// loader.c
_Noreturn void loader_run(const struct payload *payload, char **arguments, char **environment);
void loader_read_elf(const struct payload *payload, size_t part, struct elf *elf);
_Noreturn void loader_refused(const char *step);

// libraries.c
char *libraries_offer(const struct payload *payload);
void libraries_give_back(const Elf64_Dyn *program_dynamic);

// machine.c
_Noreturn void machine_jump(uintptr_t entry, uintptr_t *stack);
long machine_syscall(long number, long a, long b, long c, long d, long e, long f);
// An entry point that calls loader_finish, and goes on to the address that it returns.
void machine_detour(void);
uintptr_t loader_finish(void);
