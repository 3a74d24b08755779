/* Private to Skiff: tells a cache of "this is host memory" answers when they may have gone stale.
 */

#ifndef UCM_DRIVER_EPOCH_H
#define UCM_DRIVER_EPOCH_H

#include <stdatomic.h>
#include <stdint.h>

/*
 * A counter that grows each time the CUDA driver claims an address range, before the driver's call
 * of mmap or mremap returns. Read it before asking the driver about a pointer: the answer holds for
 * as long as the counter keeps that value.
 *
 * Returns NULL if the settings forbid CUDA hooks, if libcuda.so.1 is not loaded yet, or if its
 * table cannot be patched. Any thread may call this, any number of times.
 */
const _Atomic uint64_t *skiff_ucm_driver_epoch(void);

#endif
