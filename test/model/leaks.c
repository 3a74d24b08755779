/* Looks inside a worker, since its destruction would free, and so hide, what it had leaked. */
#include <ucp/core/request.h>

#include "model.h"

#include <dirent.h>
#include <unistd.h>

holdings_t holdings_now(void)
{
    holdings_t holdings = {0};
    DIR *descriptors = opendir("/proc/self/fd");
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[512];

    CHECK(descriptors != NULL && maps != NULL);
    for (const struct dirent *entry; (entry = readdir(descriptors)) != NULL;) {
        const ssize_t length =
            readlinkat(dirfd(descriptors), entry->d_name, line, sizeof(line) - 1);

        /* A driver's files come and go with memory that it caches. */
        line[length > 0 ? length : 0] = '\0';
        holdings.descriptors += line[0] != '/' || strstr(line, "/memfd:skiff (") != NULL;
    }
    while (fgets(line, sizeof(line), maps) != NULL)
        holdings.mappings += strstr(line, "/memfd:skiff (") != NULL;
    closedir(descriptors);
    fclose(maps);
    return holdings;
}

static const char *leftover_in_memory(struct ucp_worker *worker)
{
    const struct ucp_ep *ep;

    /* The handle that an active message's handler was given stays valid. */
    ucs_list_for_each(ep, &worker->eps, in_worker) {
        if (!ep->is_purged || !ep->is_users || ep->references != 0)
            return "an endpoint";
    }
    for (size_t i = 0; i < worker->id_count; i++) {
        if (worker->ids[i].request != NULL)
            return "a request";
    }
    if (worker->unexpected_bytes != 0 || worker->queued_am_bytes != 0 ||
        !ucs_list_is_empty(&worker->kept))
        return "a message";
    if (worker->port.active_fabric != NULL)
        return "a channel on the fabric";
    return worker->copier.imports != NULL ? "a mapping of GPU memory" : NULL;
}

const char *leftover_in(ucp_worker_h worker, holdings_t when_new)
{
    const holdings_t now = holdings_now();
    /* A provider keeps its connections until the worker's end. */
    const bool counts_descriptors = strcmp(test_network(), "tcp") == 0;

    ucp_enter(worker);
    const char *leftover = leftover_in_memory(worker);
    ucp_leave(worker);
    return leftover != NULL                                                ? leftover
           : counts_descriptors && now.descriptors != when_new.descriptors ? "a descriptor"
           : now.mappings != when_new.mappings                             ? "a mapping"
                                                                           : NULL;
}
