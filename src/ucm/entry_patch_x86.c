/*
 * Patches x86-64 functions with one atomic store within one instruction.
 *
 * A thread may be stopped between any two instructions, so the five-byte jump must replace only
 * one. Functions tend to open with shorter ones, and the CUDA driver has no padding to hop through.
 * The jump therefore goes on the first instruction that is long enough, and the stub that it leads
 * to takes back what came before:
 *
 *     function:  push rbp            stub:  pop rbp       trampoline:  push rbp
 *                mov  rbp, rsp              jmp hook                   mov  rbp, rsp
 *                jmp  stub  (was cmp)                                  cmp  ...
 *     rest:      ...                                                   jmp  rest
 *
 * A thread already past the site finishes its call unhooked. If something before the site cannot be
 * taken back, a small function gets a two-byte jump to the padding after it. Others are refused.
 */

#include "entry_patch.h"

#include <Zydis/Zydis.h>

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define JUMP_SIZE       5
#define SHORT_JUMP_SIZE 2
#define CACHE_LINE      64
#define CODE_SIZE       4096
#define STUB_OFFSET     256
#define SEARCH_STEP     (1L << 20)
#define SEARCH_SPAN     (1L << 30)

typedef struct {
    ZydisDecodedInstruction info;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
} instruction_t;

/* What the instructions before the site have done. */
typedef struct {
    unsigned writable;                  /* a bit for each register that may be overwritten */
    bool has_frame;                     /* rbp points into the function's own stack */
    uint8_t undo[UCM_MAX_PROLOGUE * 2]; /* code that takes it all back */
    size_t undo_size;
} prologue_t;

static _Atomic(__typeof__(&ZydisDecoderInit)) decoder_init;
static _Atomic(__typeof__(&ZydisDecoderDecodeFull)) decode_full;

const char *ucm_entry_patch_init(void)
{
    if (decode_full == NULL) {
        void *zydis = dlopen(ZYDIS_SONAME, RTLD_LAZY | RTLD_LOCAL);
        if (zydis != NULL) {
            decoder_init = (__typeof__(&ZydisDecoderInit))dlsym(zydis, "ZydisDecoderInit");
            decode_full =
                (__typeof__(&ZydisDecoderDecodeFull))dlsym(zydis, "ZydisDecoderDecodeFull");
        }
    }
    return decode_full != NULL ? NULL : "the decoder, " ZYDIS_SONAME ", is not installed";
}

static bool decode(const uint8_t *code, const uint8_t *end, instruction_t *instruction)
{
    ZydisDecoder decoder;

    decoder_init(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    return ZYAN_SUCCESS(
        decode_full(&decoder, code, end - code, &instruction->info, instruction->operands));
}

/* The number by which instructions name a 32- or 64-bit general register, or -1. */
static int register_number(ZydisRegister reg)
{
    if (reg >= ZYDIS_REGISTER_RAX && reg <= ZYDIS_REGISTER_R15) {
        return (int)reg - ZYDIS_REGISTER_RAX;
    }
    if (reg >= ZYDIS_REGISTER_EAX && reg <= ZYDIS_REGISTER_R15D) {
        return (int)reg - ZYDIS_REGISTER_EAX;
    }
    return -1;
}

static bool is_register(const ZydisDecodedOperand *operand, ZydisRegister reg)
{
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER && operand->reg.value == reg;
}

/* Whether overwriting the operand loses nothing that the caller or the hook needs. */
static bool is_expendable(const prologue_t *prologue, const ZydisDecodedOperand *operand)
{
    if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY) {
        return operand->mem.base == ZYDIS_REGISTER_RSP ||
               (operand->mem.base == ZYDIS_REGISTER_RBP && prologue->has_frame);
    }
    int number = register_number(operand->reg.value);
    return number >= 0 && (prologue->writable >> number & 1);
}

static void undo_first(prologue_t *prologue, const uint8_t *code, size_t size)
{
    memmove(prologue->undo + size, prologue->undo, prologue->undo_size);
    memcpy(prologue->undo, code, size);
    prologue->undo_size += size;
}

/* Adds an instruction to the prologue, if it can be taken back. */
static bool absorb(prologue_t *prologue, const instruction_t *instruction)
{
    const ZydisDecodedOperand *first = &instruction->operands[0];
    const ZydisDecodedOperand *second = &instruction->operands[1];

    switch (instruction->info.mnemonic) {
    case ZYDIS_MNEMONIC_ENDBR64:
    case ZYDIS_MNEMONIC_NOP:
    case ZYDIS_MNEMONIC_CMP:
    case ZYDIS_MNEMONIC_TEST:
        return true;
    case ZYDIS_MNEMONIC_PUSH: {
        if (first->type != ZYDIS_OPERAND_TYPE_REGISTER || register_number(first->reg.value) < 0) {
            return false;
        }
        int number = register_number(first->reg.value);
        undo_first(prologue, (uint8_t[]){0x40 | number >> 3, 0x58 | (number & 7)}, 2); /* pop */
        prologue->writable |= 1U << number;
        return true;
    }
    case ZYDIS_MNEMONIC_SUB: {
        if (!is_register(first, ZYDIS_REGISTER_RSP) ||
            second->type != ZYDIS_OPERAND_TYPE_IMMEDIATE) {
            return false;
        }
        uint8_t add_to_rsp[7] = {0x48, 0x81, 0xc4};
        memcpy(add_to_rsp + 3, &second->imm.value.s, 4);
        undo_first(prologue, add_to_rsp, sizeof(add_to_rsp));
        return true;
    }
    case ZYDIS_MNEMONIC_MOV:
    case ZYDIS_MNEMONIC_MOVSXD:
    case ZYDIS_MNEMONIC_LEA:
    case ZYDIS_MNEMONIC_XOR:
        if (is_register(first, ZYDIS_REGISTER_RBP) || is_register(first, ZYDIS_REGISTER_EBP)) {
            prologue->has_frame = is_register(second, ZYDIS_REGISTER_RSP);
        }
        return is_expendable(prologue, first);
    default:
        return false;
    }
}

/* A loop that came back to the prologue would look like a new call, with spoilt arguments. */
static bool branches_into(const uint8_t *function, size_t size, size_t site)
{
    instruction_t instruction;

    for (size_t at = 0; at < size && decode(function + at, function + size, &instruction);) {
        at += instruction.info.length;
        int64_t target = (int64_t)at + instruction.info.raw.imm[0].value.s;
        if (instruction.info.raw.imm[0].is_relative && target > 0 && target <= (int64_t)site) {
            return true;
        }
    }
    return false;
}

/* Whether a jump fits in the filler after a function. Filler ends at an aligned address. */
static bool is_padding(const uint8_t *start)
{
    const uint8_t *line_end = start + (-(uintptr_t)start % CACHE_LINE);
    instruction_t instruction;

    for (const uint8_t *at = start; at < start + JUMP_SIZE || (uintptr_t)at % 16 != 0;
         at += instruction.info.length) {
        if (!decode(at, line_end, &instruction) ||
            (instruction.info.mnemonic != ZYDIS_MNEMONIC_NOP &&
             instruction.info.mnemonic != ZYDIS_MNEMONIC_INT3)) {
            return false;
        }
    }
    return true;
}

/* Maps a page within reach of a 32-bit jump. The raw calls raise no event. */
static uint8_t *map_near(const uint8_t *function)
{
    long origin = (long)function & -SEARCH_STEP;

    /* Downwards first: above may lie the room into which the heap or the stack grows. */
    for (long step = -SEARCH_STEP; step <= SEARCH_STEP; step += 2 * SEARCH_STEP) {
        for (long hint = origin; labs(hint - origin) < SEARCH_SPAN && hint > 0; hint += step) {
            long page = syscall(SYS_mmap, hint, (long)CODE_SIZE, (long)(PROT_READ | PROT_WRITE),
                                (long)(MAP_PRIVATE | MAP_ANONYMOUS), -1L, 0L);
            if (page == -1) {
                return NULL;
            }
            if (labs(page - origin) < SEARCH_SPAN) {
                return (uint8_t *)page;
            }
            syscall(SYS_munmap, page, (long)CODE_SIZE);
        }
    }
    return NULL;
}

/* Copies an instruction, and keeps an operand that is relative to it pointing where it did. */
static bool move_instruction(uint8_t *to, const uint8_t *from, const ZydisDecodedInstruction *info)
{
    memcpy(to, from, info->length);
    if (info->meta.category == ZYDIS_CATEGORY_CALL) {
        return false; /* an unwinder could not get past a return address in the trampoline */
    }
    if (!(info->attributes & ZYDIS_ATTRIB_IS_RELATIVE)) {
        return true;
    }

    bool is_branch = info->raw.imm[0].is_relative;
    int64_t distance = (is_branch ? info->raw.imm[0].value.s : info->raw.disp.value) + (from - to);
    if ((is_branch ? info->raw.imm[0].size : info->raw.disp.size) != 32 ||
        distance != (int32_t)distance) {
        return false;
    }
    memcpy(to + (is_branch ? info->raw.imm[0].offset : info->raw.disp.offset), &distance, 4);
    return true;
}

/* Writes to `buffer` the jump that, placed at `from`, leads to `to`. */
static void write_jump(uint8_t *buffer, const uint8_t *from, const uint8_t *to)
{
    int32_t distance = (int32_t)(to - (from + JUMP_SIZE));

    buffer[0] = 0xe9;
    memcpy(buffer + 1, &distance, sizeof(distance));
}

static void write_stub(uint8_t *stub, const prologue_t *prologue, ucm_function_t hook)
{
    static const uint8_t jump_through_next_word[] = {0xff, 0x25, 0, 0, 0, 0};

    stub = mempcpy(stub, prologue->undo, prologue->undo_size);
    stub = mempcpy(stub, jump_through_next_word, sizeof(jump_through_next_word));
    memcpy(stub, &hook, sizeof(hook));
}

/* Finds the site, and fills the page with the trampoline and the stub. */
static const char *build(ucm_entry_patch_t *patch, size_t size, uint8_t *page, ucm_function_t hook)
{
    static const uint8_t endbr64[] = {0xf3, 0x0f, 0x1e, 0xfa};
    const uint8_t *function = patch->function;
    uint8_t *copy = mempcpy(page, endbr64, sizeof(endbr64));
    prologue_t prologue = {.writable = 1U << 0 | 1U << 10 | 1U << 11}; /* rax, r10, r11 */
    instruction_t instruction;
    size_t at = 0;

    for (;; at += instruction.info.length) {
        if (at + patch->jump_size > UCM_MAX_PROLOGUE ||
            !decode(function + at, function + size, &instruction) ||
            !move_instruction(copy + at, function + at, &instruction.info)) {
            return "it opens with an instruction that cannot be moved";
        }
        if (instruction.info.length >= patch->jump_size &&
            (uintptr_t)(function + at) % CACHE_LINE + patch->jump_size <= CACHE_LINE) {
            break;
        }
        if (!absorb(&prologue, &instruction)) {
            return "it opens with no instruction that one store can replace";
        }
    }
    if (branches_into(function, size, at)) {
        return "it loops back into its first instructions";
    }

    size_t rest = at + instruction.info.length;
    write_jump(copy + rest, copy + rest, function + rest);
    write_stub(page + STUB_OFFSET, &prologue, hook);
    patch->trampoline = page;
    patch->site = at;
    memcpy(patch->code[false], function, at + patch->jump_size);
    memcpy(patch->code[true], function, at);
    if (patch->hop == NULL) {
        write_jump(patch->code[true] + at, function + at, page + STUB_OFFSET);
    } else {
        patch->code[true][at] = 0xeb;
        patch->code[true][at + 1] = size - (at + SHORT_JUMP_SIZE);
    }
    return mprotect(page, CODE_SIZE, PROT_READ | PROT_EXEC) == 0
               ? NULL
               : "the system does not allow new executable memory";
}

const char *ucm_entry_patch_prepare(ucm_entry_patch_t *patch, void *function, size_t size,
                                    ucm_function_t hook)
{
    ucm_entry_patch_t built = {.function = function, .jump_size = JUMP_SIZE};

    uint8_t *page = map_near(function);
    if (page == NULL) {
        return "no memory is free near it";
    }
    const char *refusal = build(&built, size, page, hook);
    if (refusal != NULL && size <= INT8_MAX && is_padding(built.function + size)) {
        built.jump_size = SHORT_JUMP_SIZE;
        built.hop = built.function + size;
        refusal = build(&built, size, page, hook);
    }
    if (refusal != NULL) {
        syscall(SYS_munmap, page, (long)CODE_SIZE);
        return refusal;
    }
    *patch = built;
    return NULL;
}

static bool store_jump(uint8_t *site, const uint8_t *code, size_t size)
{
    uint8_t *page = site - (uintptr_t)site % CODE_SIZE;

    /* Eight bytes around the jump that stay within its cache line, where a store is indivisible. */
    uint8_t *line_end = site + CACHE_LINE - (uintptr_t)site % CACHE_LINE;
    uint8_t *window = line_end - site < 8 ? line_end - 8 : site;
    uint64_t word;

    memcpy(&word, window, sizeof(word));
    memcpy((uint8_t *)&word + (site - window), code, size);
    if (mprotect(page, CODE_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC) != 0) {
        return false;
    }
    /* C has no unaligned atomics. */
    __asm__ volatile("xchgq %0, (%1)" : "+r"(word) : "r"(window) : "memory");
    /* Taking a permission away interrupts the other cores, which drops what they had fetched. */
    mprotect(page, CODE_SIZE, PROT_READ | PROT_EXEC);
    return true;
}

bool ucm_entry_patch_switch(const ucm_entry_patch_t *patch, bool on)
{
    if (on && patch->hop != NULL) {
        uint8_t jump[JUMP_SIZE];
        write_jump(jump, patch->hop, (uint8_t *)patch->trampoline + STUB_OFFSET);
        if (!store_jump(patch->hop, jump, JUMP_SIZE)) {
            return false;
        }
    }
    return store_jump(patch->function + patch->site, patch->code[on] + patch->site,
                      patch->jump_size);
}

bool ucm_entry_patch_is_intact(const ucm_entry_patch_t *patch)
{
    return memcmp(patch->function, patch->code[true], patch->site + patch->jump_size) == 0;
}
