/* What the tools share: reading arguments, sockets, and the libraries that were loaded. */
#include "tool.h"

#include <ucs/config/parser.h>
#include <ucs/sys/sock.h>
#include <ucs/sys/string.h>

#include <dlfcn.h>
#include <errno.h>
#include <inttypes.h>
#include <link.h>
#include <math.h>
#include <netinet/tcp.h>
#include <stdarg.h>

#define CONNECT_SECONDS 10

void tool_refuse(const char *format, ...)
{
    va_list args;

    fprintf(stderr, "%s: ", program_invocation_short_name);
    va_start(args, format);
    vfprintf(stderr, format, args);
    va_end(args);
    fputs("; see --help\n", stderr);
    exit(EXIT_USAGE);
}

char *tool_format(const char *format, ...)
{
    va_list args;
    char *text;

    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    if (length < 0)
        bench_fail("out of memory");
    return text;
}

void *tool_zeros(size_t size)
{
    void *data = calloc(1, size + 1);

    if (data == NULL)
        bench_fail("out of memory");
    return data;
}

int tool_option(int argc, char **argv, const char *letters, const struct option *names,
                const char *usage)
{
    static const struct option help[] = {{"help", no_argument, NULL, 'h'}, {0}};
    int option = getopt_long(argc, argv, letters, names != NULL ? names : help, NULL);

    if (option == '?')
        tool_refuse("cannot read the options");
    if (option != 'h')
        return option;
    fputs(usage, stdout);
    exit(EXIT_SUCCESS);
}

uint64_t tool_number(const char *what, const char *text, uint64_t least, uint64_t most)
{
    size_t number;

    if (ucs_str_to_memunits(text, &number) != UCS_OK || number < least || number > most)
        tool_refuse("%s must be a number from %" PRIu64 " to %" PRIu64 ", not '%s'", what, least,
                    most, text);
    return number;
}

double tool_seconds(const char *what, const char *text)
{
    double seconds;

    if (!ucs_config_sscanf_time(text, &seconds, NULL) || !(seconds >= 0))
        tool_refuse("%s must be a time such as 20, 1.5ms, 10m or inf, not '%s'", what, text);
    return seconds;
}

unsigned tool_choice(const char *what, const char *text, const char *const *names, unsigned count)
{
    char known[512] = "";

    for (unsigned i = 0, length = 0; i < count; i++) {
        if (strcasecmp(text, names[i]) == 0)
            return i;
        length += snprintf(known + length, sizeof(known) - length, " %s", names[i]);
    }
    tool_refuse("%s cannot be '%s', only one of:%s", what, text, known);
}

void tool_need_memory(enum memory memory)
{
    const char *obstacle = memory != MEMORY_HOST ? gpu_start(0, false) : NULL;

    if (obstacle != NULL)
        bench_fail("cannot use %s memory: %s", memory_names[memory], obstacle);
}

unsigned tool_split(char *line, char **fields, unsigned count)
{
    unsigned found = 0;

    line[strcspn(line, "\n")] = '\0';
    for (unsigned i = 0; i < count; i++) {
        found += line != NULL;
        fields[i] = line != NULL ? strsep(&line, "\t") : "";
    }
    return found;
}

/* The length of the UTF-8 character at `text`, or 0 if there is none. */
static unsigned character_length(const unsigned char *text)
{
    static const unsigned least[] = {0, 0, 0x80, 0x800, 0x10000};
    unsigned length = *text >= 0xf8   ? 0
                      : *text >= 0xf0 ? 4
                      : *text >= 0xe0 ? 3
                      : *text >= 0xc0 ? 2
                                      : 0;
    unsigned code = *text & (0x7f >> length);

    for (unsigned i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3f);
    }
    return code < least[length] || code > 0x10ffff || code >> 11 == 0x1b ? 0 : length;
}

void tool_print_json(FILE *stream, const char *text)
{
    fputc('"', stream);
    for (const unsigned char *next = (const unsigned char *)text; *next != '\0'; next++) {
        unsigned length = *next < 0x80 ? 1 : character_length(next);

        if (length == 0 || *next < ' ' || *next == '"' || *next == '\\')
            fprintf(stream, "\\u%04x", length == 0 ? 0xfffd : *next);
        else
            fwrite(next, 1, length, stream);
        next += length - (length > 0);
    }
    fputc('"', stream);
}

struct addrinfo *tool_resolve(const char *host, unsigned port, int family)
{
    struct addrinfo hints = {
        .ai_flags = AI_PASSIVE, .ai_family = family, .ai_socktype = SOCK_STREAM};
    struct addrinfo *found;
    char service[16];

    snprintf(service, sizeof(service), "%u", port);
    int error = getaddrinfo(host, service, &hints, &found);
    if (error != 0)
        bench_fail("cannot find the host %s: %s", host != NULL ? host : "", gai_strerror(error));
    return found;
}

static int open_socket(const struct addrinfo *address)
{
    int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);

    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return fd;
}

int tool_listen(unsigned *port, int family)
{
    struct addrinfo *address = tool_resolve(NULL, *port, family);
    int fd = open_socket(address);

    if (fd < 0 || bind(fd, address->ai_addr, address->ai_addrlen) != 0 ||
        listen(fd, SOMAXCONN) != 0 || getsockname(fd, address->ai_addr, &address->ai_addrlen) != 0)
        bench_fail("cannot listen on port %u: %s", *port, strerror(errno));
    /* Both families keep the port in the same place. */
    *port = ntohs(((struct sockaddr_in *)address->ai_addr)->sin_port);
    freeaddrinfo(address);
    return fd;
}

int tool_accept(int listener, const char **peer_name)
{
    static char name[UCS_SOCKADDR_STRING_LEN];
    struct sockaddr_storage peer;
    int fd = accept4(listener, (struct sockaddr *)&peer, &(socklen_t){sizeof(peer)}, SOCK_CLOEXEC);

    if (fd < 0)
        bench_fail("cannot accept a connection: %s", strerror(errno));
    *peer_name = ucs_sockaddr_str((struct sockaddr *)&peer, name, sizeof(name));
    return fd;
}

int tool_connect(const char *host, unsigned port, int family)
{
    struct addrinfo *found = tool_resolve(host, port, family);
    int error = 0;

    for (const struct addrinfo *address = found; address != NULL; address = address->ai_next) {
        int fd = open_socket(address);

        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){CONNECT_SECONDS, 0},
                   sizeof(struct timeval));
        if (fd >= 0 && connect(fd, address->ai_addr, address->ai_addrlen) == 0) {
            freeaddrinfo(found);
            return fd;
        }
        error = errno == EINPROGRESS ? ETIMEDOUT : errno;
        close(fd);
    }
    bench_fail("cannot connect to %s on port %u: %s; is the other side listening there?", host,
               port, strerror(error));
}

const char *tool_library_path(const char *soname)
{
    void *library = dlopen(soname, RTLD_LAZY);
    struct link_map *map;

    if (library == NULL || dlinfo(library, RTLD_DI_LINKMAP, &map) != 0)
        bench_fail("%s", dlerror());
    return map->l_name;
}
