/* Names of enumerators. A program may hold its own copy of each array, so the lengths are ABI. */
#include <ucs/debug/log_def.h>
#include <ucs/memory/memory_type.h>
#include <ucs/profile/profile_defs.h>
#include <ucs/type/thread_mode.h>

const char *ucs_thread_mode_names[UCS_THREAD_MODE_LAST] = {"single", "serialized", "multi"};

const char *ucs_profile_mode_names[UCS_PROFILE_MODE_LAST + 1] = {"accum", "log", NULL};

const char *ucs_log_level_names[UCS_LOG_LEVEL_PRINT + 1] = {
    "FATAL", "ERROR", "WARN",  "DIAG", "INFO", "DEBUG", "TRACE",
    "REQ",   "DATA",  "ASYNC", "FUNC", "POLL", NULL,    "PRINT"};

const char *ucs_memory_type_names[UCS_MEMORY_TYPE_UNKNOWN + 2] = {
    "host",    "cuda",      "cuda-managed", "rocm",  "rocm-managed", "rdma",
    "ze-host", "ze-device", "ze-managed",   "gaudi", "unknown",      NULL};

const char *ucs_memory_type_descs[UCS_MEMORY_TYPE_UNKNOWN + 1] = {"host memory",
                                                                  "CUDA device memory",
                                                                  "CUDA managed memory",
                                                                  "ROCm device memory",
                                                                  "ROCm managed memory",
                                                                  "network adapter memory",
                                                                  "Level Zero host memory",
                                                                  "Level Zero device memory",
                                                                  "Level Zero managed memory",
                                                                  "Gaudi memory",
                                                                  "unknown"};
