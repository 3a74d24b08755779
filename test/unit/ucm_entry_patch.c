/* Code patches are right wherever a thread stands when they go in, or else are refused. */
#include <ucm/entry_patch.h>

#include <signal.h>
#include <string.h>
#include <ucontext.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#define TRAP_FLAG 0x100
#define HOOKED    1000000

/* Each accepted shape returns its first argument plus its sixth plus `addend`. */
/* clang-format off */
#define PADDED_SHAPE(name, offset, code, padding)                                         \
    long name(long, long, long, long, long, long);                                        \
    extern const char name##_end[];                                                       \
    __asm__(".pushsection .text; .balign 64; .fill " #offset "; " #name ": " code "; "    \
            #name "_end:" padding "; ud2; .popsection")
#define SHAPE(name, offset, code) PADDED_SHAPE(name, offset, code, "")
#define SUM "mov addend(%rip), %rax; add %rdi, %rax; add %r9, %rax; "

__attribute__((used)) static const long addend = 100;

SHAPE(long_first, 0, SUM "ret");
SHAPE(cuda_driver, 0, "push %rbp; mov %rsp, %rbp; push %r12; sub $8, %rsp;"
      "cmpl $100, addend(%rip); jne 1f;" SUM "1: mov -8(%rbp), %r12; leave; ret");
SHAPE(spoils_saved_registers, 0, "endbr64; push %r15; mov %r9, %r15; push %rbx; mov %rdi, %rbx;"
      "sub $24, %rsp; mov %rsi, (%rsp); mov addend(%rip), %rax; add %rbx, %rax; add %r15, %rax;"
      "add $24, %rsp; pop %rbx; pop %r15; ret");
SHAPE(crosses_a_cache_line, 61, "mov addend(%rip), %r10; mov $0, %eax; lea (%rdi, %r9), %rax;"
      "add %r10, %rax; ret");
SHAPE(ends_a_cache_line, 59, "mov $100, %eax; add %rdi, %rax; add %r9, %rax; ret");
SHAPE(far_jump_first, 0, "jmp 1f; .skip 200, 0xcc; 1:" SUM "ret");
PADDED_SHAPE(short_and_padded, 8, "push %rbx; mov %rdi, %rax; pop %rbx; add %r9, %rax;"
             "add $100, %eax; ret", ".balign 32");
PADDED_SHAPE(branches_and_padded, 0, "test %rdi, %rdi; je 1f;" SUM "1: ret", ".balign 32, 0xcc");

SHAPE(too_short, 0, "xor %eax, %eax; ret");
SHAPE(short_branch_first, 0, "test %rdi, %rdi; je 1f;" SUM "1: ret");
SHAPE(spoils_an_argument, 0, "mov %rsi, %rdi;" SUM "ret");
SHAPE(stores_through_an_argument, 0, "mov %rsi, (%rdi);" SUM "ret");
SHAPE(calls_first, 0, "call long_first; ret");
SHAPE(loops_to_the_site, 0, "push %rbx; 1: cmpl $0, addend(%rip); je 1b; pop %rbx; ret");
PADDED_SHAPE(ends_at_the_next_nop, 13, "xor %eax, %eax; ret", ".nops 8");
SHAPE(is_no_code, 0, ".byte 0x06, 0x06, 0x06, 0x06, 0x06, 0x06");

/* Calls the function with 1 to 6 and the trap flag set. Gives -1 if a saved register changed. */
long call_stepping(ucm_function_t function);
__asm__(".pushsection .text; call_stepping: push %rbx; push %rbp; push %r12; push %r15; push %rax;"
        "mov %rdi, %rax; mov $11, %ebx; mov $12, %ebp; mov $13, %r12d; mov $14, %r15d;"
        "mov $1, %edi; mov $2, %esi; mov $3, %edx; mov $4, %ecx; mov $5, %r8d; mov $6, %r9d;"
        "pushf; orl $0x100, (%rsp); popf; call *%rax;"
        "xor $11, %rbx; xor $12, %rbp; xor $13, %r12; xor $14, %r15;"
        "or %rbp, %rbx; or %r12, %rbx; or %r15, %rbx; jz 1f; mov $-1, %rax;"
        "1: pop %rcx; pop %r15; pop %r12; pop %rbp; pop %rbx; ret; .popsection");
/* clang-format on */

typedef struct {
    ucm_function_t function;
    const char *end;
} shape_t;

static ucm_entry_patch_t patch;
static const uint8_t *volatile stopped_at;
static volatile int steps_left;

static long hook(long a, long b, long c, long d, long e, long f)
{
    bool arguments_kept = b == 2 && c == 3 && d == 4 && e == 5;
    return arguments_kept ? HOOKED + ((ucm_function_t)patch.trampoline)(a, b, c, d, e, f) : -2;
}

static void patch_after_steps(int signal, siginfo_t *info, void *context)
{
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;

    (void)signal, (void)info;
    if (steps_left-- == 0) {
        stopped_at = (const uint8_t *)registers[REG_RIP];
        registers[REG_EFL] &= ~TRAP_FLAG;
        ucm_entry_patch_switch(&patch, true);
    }
}

static const char *prepare(const shape_t *shape)
{
    const char *start = (const char *)shape->function;

    assert_null(ucm_entry_patch_init());
    return ucm_entry_patch_prepare(&patch, (void *)start, shape->end - start, hook);
}

static void is_right_from_every_instruction(void **state)
{
    const shape_t *shape = *state;
    struct sigaction action = {.sa_sigaction = patch_after_steps, .sa_flags = SA_SIGINFO};

    assert_int_equal(0, sigaction(SIGTRAP, &action, NULL));
    assert_null(prepare(shape));
    assert_true((uintptr_t)(patch.function + patch.site) % 64 <= 64 - patch.jump_size);

    /* A thread that has not passed the site is hooked, and one that has is not. */
    for (int steps = 0;; steps++) {
        steps_left = steps;
        long result = call_stepping(shape->function);
        bool inside = stopped_at >= patch.function && stopped_at < (const uint8_t *)shape->end;
        assert_int_equal(inside && stopped_at <= patch.function + patch.site ? HOOKED + 107 : 107,
                         result);
        assert_true(ucm_entry_patch_is_intact(&patch));
        assert_true(ucm_entry_patch_switch(&patch, false));
        assert_false(ucm_entry_patch_is_intact(&patch));
        if (!inside) {
            assert_true(steps > 0);
            break;
        }
    }
}

static void is_refused(void **state)
{
    assert_non_null(prepare(*state));
}

#define CASE(name, check)                                                                          \
    {                                                                                              \
#name " " #check, check, NULL, NULL, &(shape_t)                                            \
        {                                                                                          \
            name, name##_end                                                                       \
        }                                                                                          \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(long_first, is_right_from_every_instruction),
        CASE(cuda_driver, is_right_from_every_instruction),
        CASE(spoils_saved_registers, is_right_from_every_instruction),
        CASE(crosses_a_cache_line, is_right_from_every_instruction),
        CASE(ends_a_cache_line, is_right_from_every_instruction),
        CASE(far_jump_first, is_right_from_every_instruction),
        CASE(short_and_padded, is_right_from_every_instruction),
        CASE(branches_and_padded, is_right_from_every_instruction),
        CASE(ends_at_the_next_nop, is_refused),
        CASE(too_short, is_refused),
        CASE(short_branch_first, is_refused),
        CASE(spoils_an_argument, is_refused),
        CASE(stores_through_an_argument, is_refused),
        CASE(calls_first, is_refused),
        CASE(loops_to_the_site, is_refused),
        CASE(is_no_code, is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
