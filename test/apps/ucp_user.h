/* A small client of libucp, built both as a plugin and as a program. */
#ifndef SKIFF_TEST_UCP_USER_H
#define SKIFF_TEST_UCP_USER_H

#include <stdio.h>

#define UCP_USER_PLUGIN "ucp_plugin.so"

/* Lists the components and transports, and moves a message. Leaves nothing open. */
void use_ucp(FILE *listing);

#endif
