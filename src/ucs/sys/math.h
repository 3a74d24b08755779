/* Size units and integer helpers that keep the type of their arguments. */
#ifndef UCS_MATH_H
#define UCS_MATH_H

#include <ucs/sys/compiler_def.h>

/* Clients count on getting these from here. */
#include <math.h>
#include <stdlib.h>

#define UCS_KBYTE 1024ull
#define UCS_MBYTE (UCS_KBYTE * 1024)
#define UCS_GBYTE (UCS_MBYTE * 1024)
#define UCS_TBYTE (UCS_GBYTE * 1024)
#define UCS_PBYTE (UCS_TBYTE * 1024)

/* Evaluates each argument once. */
#define UCS_PICK(_x, _x_name, _wins_over, _y, _y_name)                                             \
    __extension__({                                                                                \
        __typeof__(_x) _x_name = (_x);                                                             \
        __typeof__(_y) _y_name = (_y);                                                             \
        _x_name _wins_over _y_name ? _x_name : _y_name;                                            \
    })
#define ucs_min(_x, _y) UCS_PICK(_x, ucs_min_x, <, _y, ucs_min_y)
#define ucs_max(_x, _y) UCS_PICK(_x, ucs_max_x, >, _y, ucs_max_y)

/* These are constant expressions where their arguments are, and evaluate them more than once. */
#define ucs_is_pow2_or_zero(_n)         (((_n) & ((_n)-1)) == 0)
#define ucs_is_pow2(_n)                 ((_n) > 0 && ucs_is_pow2_or_zero(_n))
#define ucs_div_round_up(_n, _divisor)  (((_n) + ((_divisor)-1)) / (_divisor))
#define ucs_align_down_pow2(_n, _align) ((_n) - ((_n) & ((_align)-1)))
#define ucs_align_up_pow2(_n, _align)   ucs_align_down_pow2((_n) + ((_align)-1), _align)

#define ucs_test_all_flags(_value, _flags) (((_value) & (_flags)) == (_flags))

/* The index of the highest bit of a number that is not 0. */
#define ucs_ilog2(_n) (63 - (unsigned)__builtin_clzll(_n))

/* The index of the lowest bit at or above start, or 64. */
static inline unsigned ucs_next_bit(uint64_t bits, unsigned start)
{
    bits &= ~UCS_MASK(start);
    return bits ? (unsigned)__builtin_ctzll(bits) : 64;
}

#define ucs_for_each_bit(_index, _bits)                                                            \
    for ((_index) = ucs_next_bit(_bits, 0); (_index) < 64;                                         \
         (_index) = ucs_next_bit(_bits, (_index) + 1))

#endif
