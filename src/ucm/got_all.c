/* Keeps table hooks in every library of the process, by following dlopen. */

#include "got.h"
#include "options.h"

#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <link.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_SPECS 64

static _Atomic(const ucm_hook_spec_t *) wanted[MAX_SPECS];

static bool add_wanted(const ucm_hook_spec_t *spec)
{
    for (int i = 0; i < MAX_SPECS; i++) {
        const ucm_hook_spec_t *present = NULL;
        if (atomic_compare_exchange_strong(&wanted[i], &present, spec) || present == spec) {
            return true;
        }
    }
    return false;
}

static int write_name(struct dl_phdr_info *info, size_t size, void *stream)
{
    (void)size;
    fwrite(info->dlpi_name, strlen(info->dlpi_name) + 1, 1, stream);
    return 0;
}

static bool hook_all_libraries(void)
{
    char *names = NULL;
    size_t size = 0;

    FILE *stream = open_memstream(&names, &size);
    if (stream == NULL) {
        return false;
    }
    dl_iterate_phdr(write_name, stream);
    bool hooked = fclose(stream) == 0;

    for (const char *name = names; name < names + size; name += strlen(name) + 1) {
        /* This waits until the library is relocated, and keeps it loaded meanwhile. */
        void *library = dlopen(*name ? name : NULL, RTLD_LAZY | RTLD_NOLOAD);
        for (int i = 0; library != NULL && i < MAX_SPECS && wanted[i] != NULL; i++) {
            hooked &= ucm_got_hook_library(library, wanted[i], 1) >= 0;
        }
        if (library != NULL) {
            dlclose(library);
        }
    }
    free(names);
    dlerror(); /* our failed look-ups are not the program's */
    return hooked;
}

static void *cover_new_libraries(void *library, int flags)
{
    if (library != NULL && !(flags & RTLD_NOLOAD) && wanted[0] != NULL && !hook_all_libraries()) {
        ucm_log(UCS_LOG_LEVEL_WARN, "cannot hook a new library: its calls will raise no events");
    }
    return library;
}

void *ucm_dlopen(const char *filename, int flag)
{
    return cover_new_libraries(dlopen(filename, flag), flag);
}

/* In glibc a link map is a handle. */
static void *library_at(const void *address)
{
    void *map = NULL;
    Dl_info info;

    return dladdr1(address, &info, &map, RTLD_DL_LINKMAP) ? map : NULL;
}

static Dl_serinfo *search_path_of(void *library)
{
    Dl_serinfo size;

    Dl_serinfo *path = dlinfo(library, RTLD_DI_SERINFOSIZE, &size) ? NULL : malloc(size.dls_size);
    if (path != NULL) {
        path->dls_size = size.dls_size;
        path->dls_cnt = size.dls_cnt;
        dlinfo(library, RTLD_DI_SERINFO, path);
    }
    return path;
}

/* Looks in the folders of the caller's search path, short of the tail that it shares with ours. */
static bool find_in_run_path(void *caller, const char *name, char *file)
{
    Dl_serinfo *theirs = search_path_of(caller);
    Dl_serinfo *ours = search_path_of(library_at(wanted));
    bool found = false;

    if (theirs != NULL && ours != NULL) {
        const Dl_serpath *folders = theirs->dls_serpath;
        const Dl_serpath *common = ours->dls_serpath;
        unsigned count = theirs->dls_cnt;
        for (unsigned i = ours->dls_cnt;
             i > 0 && count > 0 && !strcmp(common[i - 1].dls_name, folders[count - 1].dls_name);
             i--) {
            count--;
        }
        for (unsigned i = 0; i < count && !found; i++) {
            found = snprintf(file, PATH_MAX, "%s/%s", folders[i].dls_name, name) < PATH_MAX &&
                    access(file, R_OK) == 0;
        }
    }
    free(theirs);
    free(ours);
    return found;
}

static bool expand_origin(void *caller, const char *name, char *file)
{
    static const char *const prefixes[] = {"$ORIGIN/", "${ORIGIN}/"};
    const char *path = ((const struct link_map *)caller)->l_name;
    char origin[PATH_MAX];

    for (size_t i = 0; i < UCM_COUNT(prefixes); i++) {
        size_t length = strlen(prefixes[i]);
        if (strncmp(name, prefixes[i], length) == 0 &&
            (*path ? snprintf(origin, PATH_MAX, "%s", path) < PATH_MAX
                   : realpath("/proc/self/exe", origin) != NULL)) {
            return snprintf(file, PATH_MAX, "%s/%s", dirname(origin), name + length) < PATH_MAX;
        }
    }
    return false;
}

static bool is_loaded(const char *name)
{
    void *library = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
    return library != NULL && dlclose(library) == 0;
}

/* dlopen reads a name as its caller's, and the caller is now this library: do that part for it. */
static long on_dlopen(ucm_call_t *call)
{
    const char *name = (const char *)call->args[0];
    void *caller = library_at(call->caller);
    char file[PATH_MAX];

    if (name != NULL && caller != NULL &&
        (strchr(name, '/') ? expand_origin(caller, name, file)
                           : !is_loaded(name) && find_in_run_path(caller, name, file))) {
        call->args[0] = (long)file;
    }
    return (long)cover_new_libraries((void *)ucm_call_original(call), (int)call->args[1]);
}

bool ucm_got_hook_everywhere(const ucm_hook_spec_t *specs, size_t count)
{
    static const ucm_hook_spec_t dlopen_spec = {"dlopen", on_dlopen, 0};
    bool added = add_wanted(&dlopen_spec);

    for (size_t i = 0; i < count; i++) {
        added &= add_wanted(&specs[i]);
    }
    return added && hook_all_libraries();
}
