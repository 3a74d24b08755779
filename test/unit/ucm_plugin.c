/* A library for ucm_tables to load after the hooks are in. */
#include <sys/mman.h>

int plugin_unmap(void *address, size_t size);

int plugin_unmap(void *address, size_t size)
{
    return munmap(address, size);
}
