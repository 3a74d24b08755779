/* A set of CPUs that needs no feature-test macro, unlike cpu_set_t. */
#ifndef UCS_TYPE_CPU_SET_H
#define UCS_TYPE_CPU_SET_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef unsigned long ucs_cpu_mask_t;

#define UCS_CPU_SETSIZE   1024
#define UCS_NCPUBITS      (sizeof(ucs_cpu_mask_t) * 8)
#define UCS_CPUELT(_cpu)  ((_cpu) / UCS_NCPUBITS)
#define UCS_CPUMASK(_cpu) (1ul << ((_cpu) % UCS_NCPUBITS))

typedef struct {
    ucs_cpu_mask_t ucs_bits[UCS_CPU_SETSIZE / UCS_NCPUBITS];
} ucs_cpu_set_t;

static inline int ucs_cpu_is_set(int cpu, const ucs_cpu_set_t *set)
{
    size_t index = (size_t)cpu;

    return index < UCS_CPU_SETSIZE && (set->ucs_bits[UCS_CPUELT(index)] & UCS_CPUMASK(index)) != 0;
}

/* CPUs beyond UCS_CPU_SETSIZE are left out. */
static inline void ucs_cpu_set_assign(ucs_cpu_set_t *set, size_t cpu, int member)
{
    if (cpu < UCS_CPU_SETSIZE && ucs_cpu_is_set((int)cpu, set) != member) {
        set->ucs_bits[UCS_CPUELT(cpu)] ^= UCS_CPUMASK(cpu);
    }
}

#define UCS_CPU_ZERO(_set)      ((void)memset(_set, 0, sizeof(ucs_cpu_set_t)))
#define UCS_CPU_SET(_cpu, _set) ucs_cpu_set_assign(_set, _cpu, 1)
#define UCS_CPU_CLR(_cpu, _set) ucs_cpu_set_assign(_set, _cpu, 0)

#endif
