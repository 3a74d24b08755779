/* Reads /proc/self/maps without stdio's streams, which allocate. */

#include "maps.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char *next_field(char *text)
{
    text += strcspn(text, " ");
    return text + strspn(text, " ");
}

/* A line reads "start-end permissions offset device inode path". */
static ucm_mapping_t parse_line(char *line)
{
    char *dash;
    unsigned long start = strtoul(line, &dash, 16);
    char *permissions = next_field(line);
    char *inode = next_field(next_field(next_field(permissions)));

    return (ucm_mapping_t){
        .address = (void *)start,
        .size = strtoul(dash + 1, NULL, 16) - start,
        .accessible = strncmp(permissions, "---", 3) != 0,
        .inode = strtoul(inode, NULL, 10),
        .path = next_field(inode),
    };
}

void ucm_for_each_mapping(void (*visit)(const ucm_mapping_t *mapping, void *arg), void *arg)
{
    char chunk[2048];
    char line[160] = "";
    size_t length = 0;
    ssize_t count;

    int fd = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        return;
    }
    while ((count = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof(chunk)))) > 0) {
        for (ssize_t i = 0; i < count; i++) {
            if (chunk[i] == '\n') {
                line[length] = '\0';
                length = 0;
                ucm_mapping_t mapping = parse_line(line);
                visit(&mapping, arg);
            } else if (length < sizeof(line) - 1) {
                line[length++] = chunk[i];
            }
        }
    }
    close(fd);
}
