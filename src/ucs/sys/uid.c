/* Derives the host's number from the kernel's boot id. */
#include <ucs/sys/text.h>
#include <ucs/sys/uid.h>

uint64_t ucs_get_system_id(void)
{
    char buffer[64];
    const char *boot_id =
        ucs_read_first_line("/proc/sys/kernel/random/boot_id", buffer, sizeof(buffer));

    return ucs_hash_text(*boot_id ? boot_id : ucs_host_name());
}
