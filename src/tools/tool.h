/* What the tools share: reading arguments, sockets, and the libraries that were loaded. */
#ifndef SKIFF_TOOL_H
#define SKIFF_TOOL_H

#include "measure/measure.h"

#include <getopt.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXIT_USAGE 2

__attribute__((noreturn, format(printf, 1, 2))) void tool_refuse(const char *format, ...);
/* Returns the new string. */
__attribute__((format(printf, 1, 2))) char *tool_format(const char *format, ...);
void *tool_zeros(size_t size);

/* As getopt_long, and deals with -h, --help and unknown options. `names` may be NULL. */
int tool_option(int argc, char **argv, const char *letters, const struct option *names,
                const char *usage);
/* Each refuses what is not `what`. A number may end in K, M or G, and a time in ms, s, m or h. */
uint64_t tool_number(const char *what, const char *text, uint64_t least, uint64_t most);
double tool_seconds(const char *what, const char *text);
unsigned tool_choice(const char *what, const char *text, const char *const *names, unsigned count);
/* Makes this thread ready to use such memory, or ends the process. */
void tool_need_memory(enum memory memory);

/* Cuts the newline off, and the line at its tabs. Missing fields are empty. Returns how many it
 * has. */
unsigned tool_split(char *line, char **fields, unsigned count);
void tool_print_json(FILE *stream, const char *text);

/* A host of NULL gives the addresses to listen on. The caller frees the result. */
struct addrinfo *tool_resolve(const char *host, unsigned port, int family);
/* With a port of 0 the system chooses, and the choice is written back. */
int tool_listen(unsigned *port, int family);
int tool_accept(int listener, const char **peer_name);
int tool_connect(const char *host, unsigned port, int family);

/* The file that the loader took for a library such as "libucp.so.0". */
const char *tool_library_path(const char *soname);

#endif
