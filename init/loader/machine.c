// All that differs between processors. At a program's entry point, one register holds a function to call at exit:
// machine_jump clears it, and machine_detour keeps the loader's.
#include "loader.h"

#define FUNCTION(name) \
  ".text\n.p2align 4\n.globl " #name "\n.hidden " #name "\n.type " #name ", %function\n" #name ":\n"

#if defined(__x86_64__)

__asm__(FUNCTION(machine_jump) "mov %rsi, %rsp\n xor %edx, %edx\n jmp *%rdi\n");
__asm__(FUNCTION(machine_detour) "mov %rdx, %rbx\n call loader_finish\n mov %rbx, %rdx\n jmp *%rax\n");
__asm__(FUNCTION(machine_syscall) "mov %rdi, %rax\n mov %rsi, %rdi\n mov %rdx, %rsi\n mov %rcx, %rdx\n"
                                  "mov %r8, %r10\n mov %r9, %r8\n mov 8(%rsp), %r9\n syscall\n ret\n");

#elif defined(__aarch64__)

__asm__(FUNCTION(machine_jump) "mov sp, x1\n mov x16, x0\n mov x0, #0\n br x16\n");
__asm__(FUNCTION(machine_detour) "mov x19, x0\n bl loader_finish\n mov x16, x0\n mov x0, x19\n br x16\n");
__asm__(FUNCTION(machine_syscall) "mov x8, x0\n mov x0, x1\n mov x1, x2\n mov x2, x3\n"
                                  "mov x3, x4\n mov x4, x5\n mov x5, x6\n svc #0\n ret\n");

#else
#error "the init supports x86-64 and arm64"
#endif
