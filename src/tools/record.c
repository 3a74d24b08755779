/* Preloaded by `skiff run`: notes that a process has used Skiff, and touches no transfer. */
#include "record.h"

#include <ucp/api/ucp.h>

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static FILE *record;
static bool has_tried;

static const char *find_rank(void)
{
    static const char *const names[] = {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK",
                                        "SLURM_PROCID"};

    for (size_t i = 0; i < sizeof(names) / sizeof(*names); i++)
        if (getenv(names[i]) != NULL)
            return getenv(names[i]);
    return "-1";
}

static void create_record(const char *folder, const char *detail)
{
    const char *program = program_invocation_short_name;
    char path[PATH_MAX], host[HOST_NAME_MAX + 1] = "";

    snprintf(path, sizeof(path), "%s/XXXXXX", folder);
    gethostname(host, HOST_NAME_MAX);
    int fd = mkostemp(path, O_CLOEXEC);
    record = fd >= 0 ? fdopen(fd, "w") : NULL;
    if (record == NULL && detail != NULL && strcmp(detail, "use") != 0)
        fprintf(stderr,
                "skiff: process %d on %s is left out of the %s, as it cannot write in %s: %s;"
                " name a folder that all hosts share with --folder\n",
                getpid(), host, detail, folder, strerror(errno));
    if (record == NULL)
        return;
    fprintf(record, "process\t%s\t%s\t%d\t%.*s\n", find_rank(), host, getpid(),
            (int)strcspn(program, "\t\n"), program);
    fflush(record);
}

FILE *skiff_record(void)
{
    pthread_mutex_lock(&mutex);
    if (!has_tried && getenv(RECORD_FOLDER) != NULL)
        create_record(getenv(RECORD_FOLDER), getenv(RECORD_DETAIL));
    has_tried = true;
    pthread_mutex_unlock(&mutex);
    return record;
}

/* An MPI may create a context, and then choose another library. */
ucs_status_t ucp_ep_create(ucp_worker_h worker, const ucp_ep_params_t *params, ucp_ep_h *ep_p)
{
    skiff_record();
    return REAL(ucp_ep_create)(worker, params, ep_p);
}

/* What is still buffered is the parent's to write. */
static void forget_parent(void)
{
    if (record != NULL)
        __fpurge(record);
    pthread_mutex_init(&mutex, NULL);
    record = NULL;
    has_tried = false;
}

__attribute__((constructor)) static void start(void)
{
    pthread_atfork(NULL, NULL, forget_parent);
}
