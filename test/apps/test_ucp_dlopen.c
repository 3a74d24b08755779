/*
 * libucp works when a plugin opens it privately, as Open MPI and Python do: it has the components
 * that it has when linked, and moves a message. Closing it leaves nothing running or open.
 */
#include "loading.h"
#include "ucp_user.h"

#include <dirent.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define CYCLES 4
#define LARGE  ((size_t)8 << 20) /* malloc maps this much, and free unmaps it */

typedef struct {
    void *volatile small, *volatile large, *mapped;
} memory_t;

static memory_t obtain_memory(void)
{
    memory_t memory = {malloc(64), malloc(LARGE),
                       mmap(NULL, LARGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)};

    CHECK(memory.small != NULL && memory.large != NULL && memory.mapped != MAP_FAILED);
    return memory;
}

static void release_memory(memory_t memory)
{
    free(memory.small);
    free(memory.large);
    CHECK_EQ(0, munmap(memory.mapped, LARGE));
}

static int count_entries(const char *path)
{
    DIR *folder = opendir(path);
    int count = 0;

    CHECK(folder != NULL);
    while (readdir(folder) != NULL)
        count++;
    closedir(folder);
    return count;
}

static void *do_nothing(void *arg)
{
    return arg;
}

/* Returns whether the library is Skiff. */
static bool open_use_and_close(const char *linked_listing)
{
    static char listing[sizeof(((outcome_t *)NULL)->output)];
    memory_t before = obtain_memory();
    void *libucp = open_library("libucp");
    void *plugin = dlopen(beside_program(".libs/" UCP_USER_PLUGIN), RTLD_NOW | RTLD_LOCAL);
    FILE *stream = fmemopen(listing, sizeof(listing), "w");

    CHECK(stream != NULL);
    FIND(plugin, use_ucp)(stream);
    fclose(stream);
    if (strcmp(linked_listing, listing) != 0)
        FAIL("expected, as when linked:\n%sactual:\n%s", linked_listing, listing);
    CHECK(dlsym(RTLD_DEFAULT, "ucp_init_version") == NULL);

    bool is_skiff = test_is_skiff();
    memory_t meanwhile = obtain_memory();
    CHECK_EQ(0, dlclose(plugin));
    CHECK_EQ(0, dlclose(libucp));
    release_memory(before);
    release_memory(meanwhile);
    return is_skiff;
}

int main(void)
{
    const char *linked_listing =
        OUTPUT_IF(true, "UCX_LOG_LEVEL=error '%s'", beside_program("ucp_user"));
    pthread_t thread;

    CHECK_CONTAINS("component self\n", linked_listing);
    CHECK_CONTAINS("component posix\n", linked_listing);
    CHECK_CONTAINS("component tcp\n", linked_listing);
    CHECK_CONTAINS("transport self/", linked_listing);

    /* ThreadSanitizer starts a thread of its own along with the first. */
    CHECK(pthread_create(&thread, NULL, do_nothing, NULL) == 0 && pthread_join(thread, NULL) == 0);
    int threads = count_entries("/proc/self/task");
    int descriptors = count_entries("/proc/self/fd");

    for (int cycle = 0; cycle < CYCLES; cycle++) {
        test_trying("cycle %d", cycle);
        /* UCX starts the CUDA driver where there is one, and that never stops. */
        if (!open_use_and_close(linked_listing) && cycle == 0) {
            threads = count_entries("/proc/self/task");
            descriptors = count_entries("/proc/self/fd");
        }
        /* A thread stays listed for a moment after it is joined. */
        WAIT_UNTIL(count_entries("/proc/self/task") <= threads, 0);
        CHECK_EQ(descriptors, count_entries("/proc/self/fd"));
    }
    return TEST_PASSED;
}
