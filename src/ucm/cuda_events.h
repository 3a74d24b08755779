/* The events of CUDA's allocation calls. */

#ifndef UCM_CUDA_EVENTS_H
#define UCM_CUDA_EVENTS_H

#include <ucm/api/ucm.h>

#define UCM_CUDA_DRIVER "libcuda.so.1"
#define UCM_CUDA_EVENTS (UCM_EVENT_MEM_TYPE_ALLOC | UCM_EVENT_MEM_TYPE_FREE)

/* Succeeds with nothing to do where there is no driver, or the user has turned these hooks off. */
ucs_status_t ucm_cuda_install(void);

/* Gives one callback an allocation event for each range that may hold GPU memory already. */
void ucm_cuda_report_existing(ucm_event_callback_t callback, void *arg);

#endif
