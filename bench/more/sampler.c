/* The command line, sampling and output of this folder's programs, in skiff_bench's format. */
#include "sampler.h"

#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <getopt.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define MIN_SAMPLES 3
#define MAX_SAMPLES 64
#define MAX_NUMBER  (1UL << 30)

static const char usage[] =
    "Usage: %s [OPTION...] [PATTERN...]\n%s\n"
    "  -l, --list          name the rows that the shell patterns select (default: all)\n"
    "  -s, --size LIST     put these numbers in the rows' names instead, such as 8,4K\n"
    "  -t, --time SECONDS  time to sample each row (0.1)\n"
    "      --cpus LIST     the CPUs to use, in order (all that are allowed)\n"
    "      --timeout N     seconds after which a job has failed (120)\n";

bool listing;
static char **patterns;
static const char *chosen_sizes;
static double seconds = 0.1, timeout = 120;
static unsigned cpus[CPU_SETSIZE], cpus_known;

void quit(const char *format, ...)
{
    char message[512];
    va_list args;

    va_start(args, format);
    vsnprintf(message, sizeof(message), format, args);
    va_end(args);
    fprintf(stderr, "%s: %s\n", program_invocation_short_name, message);
    _exit(EXIT_FAILURE);
}

static size_t take_number(const char **list)
{
    char *end;
    size_t number = strtoull(*list, &end, 10);
    unsigned shift = *end == 'K' ? 10 : *end == 'M' ? 20 : 0;

    end += shift != 0;
    if (!isdigit(**list) || (*end != ',' && *end != '\0') || number > MAX_NUMBER >> shift)
        quit("'%s' is not a list of numbers up to 1024M, such as 8,4K", *list);
    *list = end + (*end == ',');
    return number << shift;
}

static double read_seconds(const char *text, double least)
{
    char *end;
    double value = strtod(text, &end);

    if (*end != '\0' || !(value >= least && value <= 3600))
        quit("expected %g to 3600 seconds, not '%s'", least, text);
    return value;
}

/* Such CPUs come last, since two threads of one core flatter shared memory. */
static bool is_second_thread(unsigned cpu)
{
    char text[96];

    snprintf(text, sizeof(text), "/sys/devices/system/cpu/cpu%u/topology/thread_siblings_list",
             cpu);
    FILE *file = fopen(text, "re");
    if (file == NULL)
        return false;
    bool second = fgets(text, sizeof(text), file) != NULL && strtoul(text, NULL, 10) != cpu;
    fclose(file);
    return second;
}

void read_command_line(int argc, char **argv, const char *purpose)
{
    static const struct option known[] = {
        {"help", no_argument, NULL, 'h'},
        {"list", no_argument, NULL, 'l'},
        {"size", required_argument, NULL, 's'},
        {"time", required_argument, NULL, 't'},
        {"cpus", required_argument, NULL, 'c'},
        {"timeout", required_argument, NULL, 'o'},
        {0},
    };
    const char *chosen_cpus = "";
    cpu_set_t allowed;

    for (int option; (option = getopt_long(argc, argv, "hls:t:", known, NULL)) != -1;) {
        if (option == 'h')
            exit(printf(usage, program_invocation_short_name, purpose) < 0);
        else if (option == 'l')
            listing = true;
        else if (option == 's')
            chosen_sizes = optarg;
        else if (option == 't')
            seconds = read_seconds(optarg, 0.001);
        else if (option == 'o')
            timeout = read_seconds(optarg, 1);
        else if (option == 'c')
            chosen_cpus = optarg;
        else
            quit("see --help");
    }
    patterns = argv + optind;
    if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0)
        quit("cannot list the CPUs: %s", strerror(errno));
    for (int later = 0; *chosen_cpus == '\0' && later < 2; later++)
        for (unsigned cpu = 0; cpu < CPU_SETSIZE; cpu++)
            if (CPU_ISSET(cpu, &allowed) && is_second_thread(cpu) == later)
                cpus[cpus_known++] = cpu;
    while (*chosen_cpus != '\0' && cpus_known < CPU_SETSIZE)
        cpus[cpus_known++] = take_number(&chosen_cpus);
    setenv("UCX_NET_DEVICES", "lo", 0);
    /* Nothing may be left in the buffer at a fork. */
    setvbuf(stdout, NULL, _IOLBF, 0);
}

bool next_size(const char *usual, const char **place, size_t *size)
{
    if (*place == NULL)
        *place = chosen_sizes != NULL ? chosen_sizes : usual;
    if (**place == '\0')
        return false;
    *size = take_number(place);
    return true;
}

struct name row_name(const char *prefix, size_t size, const char *suffix)
{
    const char *unit = "";
    struct name name;

    for (int i = 0; i < 2 && size != 0 && size % 1024 == 0; i++, size /= 1024)
        unit = i == 0 ? "K" : "M";
    snprintf(name.text, sizeof(name.text), "%s/%zu%s%s%s", prefix, size, unit,
             *suffix != '\0' ? "/" : "", suffix);
    return name;
}

bool row_wanted(struct name name)
{
    bool wanted = *patterns == NULL;

    for (char **pattern = patterns; *pattern != NULL; pattern++)
        wanted = wanted || fnmatch(*pattern, name.text, 0) == 0;
    if (wanted && listing)
        printf("%-36s -\n", name.text);
    return wanted && !listing;
}

void row_print(struct name name, double value, size_t bytes, unsigned samples)
{
    if (row_wanted(name))
        printf("%-36s %14.4f %12.1f %8u\n", name.text, value,
               bytes != 0 ? (double)bytes / value : 0, samples);
}

static int by_value(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

void row_sample(struct name name, double (*batch)(uint64_t rounds), double parts, size_t bytes)
{
    double samples[MAX_SAMPLES];
    unsigned count = 0;
    uint64_t rounds = 1;

    if (!row_wanted(name))
        return;
    /* The first round pays for page faults and connections. The next ones size a sample. */
    batch(rounds);
    for (double end = seconds_now() + seconds / 4; seconds_now() < end;)
        rounds *= batch(rounds) < seconds / 40 ? 2 : 1;
    for (double end = seconds_now() + seconds;
         count < MIN_SAMPLES || (count < MAX_SAMPLES && seconds_now() < end);) {
        double taken = batch(rounds);
        samples[count++] = taken * 1e6 / (double)rounds / parts;
        rounds *= taken < seconds / MAX_SAMPLES ? 2 : 1;
    }
    qsort(samples, count, sizeof(*samples), by_value);
    row_print(name, samples[count / 2], bytes, count);
}

void print_library(void)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    const char *path = "none\n";
    char line[4096];

    if (maps == NULL)
        quit("cannot read /proc/self/maps: %s", strerror(errno));
    while (*path != '/' && fgets(line, sizeof(line), maps) != NULL)
        if (strstr(line, "/libucp.so") != NULL)
            path = strchr(line, '/');
    fclose(maps);
    if (!listing)
        printf("# library %s", path);
}

double seconds_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

unsigned cpu_count(void)
{
    return cpus_known;
}

void pin_to(unsigned place)
{
    cpu_set_t set;

    CPU_ZERO(&set);
    CPU_SET(cpus[place % cpus_known], &set);
    if (sched_setaffinity(0, sizeof(set), &set) != 0)
        quit("cannot run on CPU %u: %s", cpus[place % cpus_known], strerror(errno));
}

void *shared_memory(size_t size)
{
    void *data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    if (data == MAP_FAILED)
        quit("cannot map %zu bytes: %s", size, strerror(errno));
    return data;
}

bool run_processes(unsigned count, void (*body)(unsigned rank))
{
    pid_t children[count];
    bool passed = true;
    int status;

    for (unsigned rank = 0; rank < count; rank++) {
        children[rank] = fork();
        if (children[rank] < 0)
            quit("cannot start process %u of %u: %s", rank + 1, count, strerror(errno));
        if (children[rank] > 0)
            continue;
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        alarm((unsigned)timeout);
        body(rank);
        _exit(EXIT_SUCCESS);
    }
    for (pid_t ended; (ended = wait(&status)) > 0;) {
        if (passed && WIFSIGNALED(status))
            fprintf(stderr, "%s: %s\n", program_invocation_short_name,
                    WTERMSIG(status) == SIGALRM ? "timed out" : strsignal(WTERMSIG(status)));
        passed = passed && status == 0;
        for (unsigned rank = 0; rank < count; rank++)
            if (children[rank] == ended)
                children[rank] = 0;
            else if (!passed && children[rank] != 0)
                kill(children[rank], SIGKILL);
    }
    return passed;
}

static unsigned char payload_byte(size_t place, unsigned seed)
{
    return (uint32_t)((place + 1) * 2654435761U + seed * 0x85ebca6bU) >> 24 | 1;
}

void payload_fill(void *data, size_t size, unsigned seed)
{
    for (size_t i = 0; i < size; i++)
        ((unsigned char *)data)[i] = payload_byte(i, seed);
}

void payload_check(const void *data, size_t size, unsigned seed)
{
    for (size_t i = 0; i < size; i++)
        if (((const unsigned char *)data)[i] != payload_byte(i, seed))
            quit("byte %zu of %zu arrived as %u, not %u", i, size, ((const unsigned char *)data)[i],
                 payload_byte(i, seed));
}
