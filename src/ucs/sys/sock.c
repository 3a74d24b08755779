/* Socket addresses as text. */
#include <ucs/sys/sock.h>

#include <stdio.h>

const char *ucs_sockaddr_str(const struct sockaddr *address, char *buffer, size_t max)
{
    const struct sockaddr_in *v4 = (const void *)address;
    const struct sockaddr_in6 *v6 = (const void *)address;
    char host[INET6_ADDRSTRLEN];

    if (address && address->sa_family == AF_INET) {
        inet_ntop(AF_INET, &v4->sin_addr, host, sizeof(host));
        snprintf(buffer, max, "%s:%u", host, ntohs(v4->sin_port));
    } else if (address && address->sa_family == AF_INET6) {
        inet_ntop(AF_INET6, &v6->sin6_addr, host, sizeof(host));
        snprintf(buffer, max, "%s%%%u:%u", host, v6->sin6_scope_id, ntohs(v6->sin6_port));
    } else {
        snprintf(buffer, max, "%s", address ? "<invalid address family>" : "<null>");
    }
    return buffer;
}
