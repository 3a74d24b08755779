/* Socket addresses as text. */
#ifndef UCS_SOCK_H
#define UCS_SOCK_H

#include <ucs/sys/compiler_def.h>

#include <arpa/inet.h>
#include <netinet/in.h>
#include <sys/socket.h>

BEGIN_C_DECLS

#define UCS_SOCKADDR_STRING_LEN 60

/* Writes "10.0.0.1:80" or, with the IPv6 scope, "fe80::1%2:80". Returns buffer. */
const char *ucs_sockaddr_str(const struct sockaddr *address, char *buffer, size_t max);

END_C_DECLS

#endif
