/* Names and opens the files that logs and reports go to, and reads one-line system files. */
#include <ucs/debug/log_def.h>
#include <ucs/sys/string.h>
#include <ucs/sys/text.h>

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static char host_name[HOST_NAME_MAX + 1];

static void read_host_name(void)
{
    gethostname(host_name, sizeof(host_name) - 1);
    host_name[strcspn(host_name, ".")] = '\0';
}

const char *ucs_host_name(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, read_host_name);
    return host_name;
}

static bool append_placeholder(char letter, char *buffer, size_t max)
{
    const char *user = getenv("USER");
    time_t now = time(NULL);
    struct tm local;
    char date[32];

    switch (letter) {
    case 'h':
        return ucs_append(buffer, max, "%s", ucs_host_name());
    case 'p':
        return ucs_append(buffer, max, "%d", getpid());
    case 'c':
        return ucs_append(buffer, max, "%02d", sched_getcpu());
    case 't':
        strftime(date, sizeof(date), "%Y-%m-%d-%H-%M-%S", localtime_r(&now, &local));
        return ucs_append(buffer, max, "%s", date);
    case 'u':
        return ucs_append(buffer, max, "%s", user ? user : "unknown");
    case 'i':
        return ucs_append(buffer, max, "%u", geteuid());
    case 'e':
        return ucs_append(buffer, max, "%s", program_invocation_short_name);
    default:
        return false;
    }
}

void ucs_fill_filename_template(const char *pattern, char *buffer, size_t max)
{
    ucs_strncpy_safe(buffer, "", max);
    for (; *pattern; pattern++) {
        if (pattern[0] == '%' && append_placeholder(pattern[1], buffer, max)) {
            pattern++;
        } else {
            ucs_append(buffer, max, "%c", *pattern);
        }
    }
}

FILE *ucs_open_output(const char *destination, const char *mode)
{
    static const char scheme[] = "file:";
    char path[PATH_MAX + 1]; /* a name that was cut short is too long to open */

    if (strcasecmp(destination, "stdout") == 0) {
        return stdout;
    }
    if (strcasecmp(destination, "stderr") == 0) {
        return stderr;
    }
    if (strncasecmp(destination, scheme, strlen(scheme)) == 0) {
        destination += strlen(scheme);
    }
    ucs_fill_filename_template(destination, path, sizeof(path));

    FILE *stream = fopen(path, mode);
    if (!stream) {
        ucs_error("cannot write to '%s': %m", path);
    }
    return stream;
}

void ucs_close_output(FILE *stream)
{
    if ((stream == stdout || stream == stderr ? fflush : fclose)(stream) != 0) {
        ucs_error("a report is incomplete: %m");
    }
}

const char *ucs_read_first_line(const char *path, char *buffer, int max)
{
    FILE *stream = fopen(path, "re");
    const char *line = stream && fgets(buffer, max, stream) ? ucs_strtrim(buffer) : "";

    if (stream) {
        fclose(stream);
    }
    return line;
}
