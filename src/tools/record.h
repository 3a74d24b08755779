/*
 * What a process under `skiff run` leaves for it: a file in the folder that RECORD_FOLDER names,
 * with one item a line and tab-separated fields.
 *
 *   process   RANK  HOST  PID  PROGRAM                  RANK is -1 outside a parallel job
 *   worker    ID                                        what its peers know it by
 *   sent      PEER  OPERATION  MEMORY  PATH  SIZE  MESSAGES  BYTES     SIZE is a power of two
 *   peak      BYTES                                     of unexpected messages
 *   note      TEXT                                      a fallback that the library logged
 *   event     PEER  OPERATION  MEMORY  PATH  BYTES  THREAD  START  END    in nanoseconds
 *   end                                                 absent if the process was killed
 */
#ifndef SKIFF_RECORD_H
#define SKIFF_RECORD_H

#include <dlfcn.h>
#include <stdio.h>

#define RECORD_FOLDER "SKIFF_RUN_FOLDER"
#define RECORD_DETAIL "SKIFF_RUN_DETAIL" /* "use", "report" or "trace" */

/* libucp's function of this name, which a preloaded one hides. */
#define REAL(name)                                                                                 \
    __extension__({                                                                                \
        static void *_Atomic real;                                                                 \
        if (real == NULL)                                                                          \
            real = dlsym(RTLD_NEXT, #name);                                                        \
        (__typeof__(name) *)real;                                                                  \
    })

/* This process's file, which the first call creates. NULL if it cannot. */
FILE *skiff_record(void);

#endif
