/* Atomic operations on 8, 16, 32 and 64-bit words, such as ucs_atomic_fadd32. Each is a full
 * barrier. */
#ifndef UCS_ARCH_ATOMIC_H
#define UCS_ARCH_ATOMIC_H

#include <stdint.h>

#define UCS_DEFINE_ATOMICS(_bits, _word)                                                           \
    static inline _word ucs_atomic_fadd##_bits(volatile _word *target, _word amount)               \
    {                                                                                              \
        return __sync_fetch_and_add(target, amount);                                               \
    }                                                                                              \
    static inline void ucs_atomic_add##_bits(volatile _word *target, _word amount)                 \
    {                                                                                              \
        __sync_fetch_and_add(target, amount);                                                      \
    }                                                                                              \
    static inline void ucs_atomic_sub##_bits(volatile _word *target, _word amount)                 \
    {                                                                                              \
        __sync_fetch_and_sub(target, amount);                                                      \
    }                                                                                              \
    static inline _word ucs_atomic_cswap##_bits(volatile _word *target, _word expected,            \
                                                _word desired)                                     \
    {                                                                                              \
        return __sync_val_compare_and_swap(target, expected, desired);                             \
    }                                                                                              \
    static inline int ucs_atomic_bool_cswap##_bits(volatile _word *target, _word expected,         \
                                                   _word desired)                                  \
    {                                                                                              \
        return __sync_bool_compare_and_swap(target, expected, desired);                            \
    }

UCS_DEFINE_ATOMICS(8, uint8_t)
UCS_DEFINE_ATOMICS(16, uint16_t)
UCS_DEFINE_ATOMICS(32, uint32_t)
UCS_DEFINE_ATOMICS(64, uint64_t)

#endif
