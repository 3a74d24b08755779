/* skiff_bench's command line. */
#include "launch.h"

#include <dlfcn.h>
#include <getopt.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "Usage: skiff_bench [OPTION...] [ROW...]\n"
    "Times transfers between two pinned processes, on whichever libucp the loader finds.\n"
    "\n"
    "A ROW is a shell pattern for the standard rows (default: all), or spells one out as\n"
    "MEMORY/PATTERN/SIZE[/VARIANT...], such as cuda/stream/3M/tcp.\n"
    "  MEMORY   host, cuda, cuda-pool, cuda-managed, cuda-host (host memory, with CUDA in use)\n"
    "  PATTERN  pingpong (time one way), stream, halo (time per step), wildcard, unexpected,\n"
    "           put, put-pingpong, get, handover (scattered gets), add, fetch-add, swap,\n"
    "           compare-swap; without a size: init, process\n"
    "  VARIANT  tcp, errors (peer error handling), am (active messages), bytes (the stream API),\n"
    "           compute (a kernel before the sends), window=N (operations in flight),\n"
    "           buffers=N (distinct buffers for them; default: as many as fit in 128 MiB)\n"
    "\n"
    "  -l, --list          print each row's name, target ratio and tuning for UCX\n"
    "  -s, --size LIST     run the rows at these sizes instead, such as 8,4K,1M\n"
    "  -t, --time SECONDS  time to sample each row (0.1)\n"
    "      --tuned         apply the tuning, and leave out the rows that have none\n"
    "      --cpus A,B      where to pin the processes (the first two cores allowed)\n"
    "      --gpus A,B      their GPUs (0,0)\n"
    "      --timeout N     seconds after which a row has failed (30, plus twice --time)\n"
    "  -q, --quiet         print only failures and skips\n";

static void read_siblings(int cpu, char *text, int size)
{
    char path[96];

    snprintf(path, sizeof(path), "/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list",
             cpu);
    FILE *file = fopen(path, "re");
    if (file == NULL || fgets(text, size, file) == NULL)
        snprintf(text, size, "%d", cpu);
    if (file != NULL)
        fclose(file);
}

/* Two threads of one core are the second choice, since they flatter shared memory. */
static void choose_cpus(int *cpus)
{
    char siblings[2][64];
    cpu_set_t allowed;
    int found = 0;

    if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0)
        bench_fail("cannot list the CPUs; name two with --cpus");
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, &allowed))
            continue;
        cpus[1] = cpus[found] = cpu;
        read_siblings(cpu, siblings[found], sizeof(*siblings));
        if (found && strcmp(siblings[0], siblings[1]) != 0)
            break;
        found = 1;
    }
}

static void read_pair(const char *option, const char *text, int *pair)
{
    const char *next = text;

    for (int i = 0; i < 2; i++) {
        char *end;
        long number = strtol(next, &end, 10);
        if (end == next || *end != (i == 0 ? ',' : '\0') || number < 0 || number >= CPU_SETSIZE)
            bench_fail("%s takes two numbers, such as 0,1, not '%s'", option, text);
        pair[i] = (int)number;
        next = end + 1;
    }
}

static double read_seconds(const char *option, const char *text, double least)
{
    char *end;
    double seconds = strtod(text, &end);

    if (*end != '\0' || !(seconds >= least && seconds <= 3600))
        bench_fail("%s takes %g to 3600 seconds, not '%s'", option, least, text);
    return seconds;
}

static void print_setting(const struct options *options)
{
    char path[PATH_MAX];
    Dl_info library;

    if (!dladdr(dlsym(RTLD_NEXT, "ucp_init_version"), &library) ||
        realpath(library.dli_fname, path) == NULL)
        bench_fail("cannot tell which libucp is loaded");
    printf("# library %s\n# CPUs %d and %d%s\n", path, options->cpus[0], options->cpus[1],
           options->tuned ? ", tuned" : "");
}

static void keep_tuned(struct rows *rows)
{
    unsigned kept = 0;

    for (unsigned i = 0; i < rows->count; i++)
        if (rows->row[i].tuning[0] != '\0')
            rows->row[kept++] = rows->row[i];
    rows->count = kept;
}

/* Returns whether to list the rows instead of running them. */
static bool read_arguments(int argc, char **argv, struct options *options, struct rows *rows)
{
    static const struct option known[] = {
        {"help", no_argument, NULL, 'h'},          {"list", no_argument, NULL, 'l'},
        {"size", required_argument, NULL, 's'},    {"time", required_argument, NULL, 't'},
        {"tuned", no_argument, NULL, 'u'},         {"cpus", required_argument, NULL, 'c'},
        {"gpus", required_argument, NULL, 'g'},    {"quiet", no_argument, NULL, 'q'},
        {"timeout", required_argument, NULL, 'o'}, {0}};
    const char *sizes = NULL;
    bool list = false;

    for (int option; (option = getopt_long(argc, argv, "hls:t:q", known, NULL)) != -1;) {
        switch (option) {
        case 'h':
            fputs(usage, stdout);
            exit(EXIT_SUCCESS);
        case 'l':
            list = true;
            break;
        case 's':
            sizes = optarg;
            break;
        case 't':
            options->seconds = read_seconds("--time", optarg, 0.001);
            break;
        case 'o':
            options->timeout = (unsigned)read_seconds("--timeout", optarg, 1);
            break;
        case 'u':
            options->tuned = true;
            break;
        case 'q':
            options->quiet = true;
            break;
        case 'c':
            read_pair("--cpus", optarg, options->cpus);
            break;
        case 'g':
            read_pair("--gpus", optarg, options->gpus);
            break;
        default:
            bench_fail("see --help");
        }
    }
    if (optind == argc)
        rows_select(rows, "*", sizes);
    for (int i = optind; i < argc; i++)
        rows_select(rows, argv[i], sizes);
    return list;
}

int main(int argc, char **argv)
{
    static struct rows rows;
    struct options options = {.seconds = 0.1, .cpus = {-1, -1}};
    bool list = read_arguments(argc, argv, &options, &rows);

    if (options.tuned)
        keep_tuned(&rows);
    for (unsigned i = 0; list && i < rows.count; i++)
        printf("%-28s %-4s %s\n", rows.row[i].name, rows.row[i].target, rows.row[i].tuning);
    if (list)
        return EXIT_SUCCESS;

    if (options.cpus[0] < 0)
        choose_cpus(options.cpus);
    if (options.timeout == 0)
        options.timeout = 30 + (unsigned)(2 * options.seconds);
    /* Both processes are on this host, so their TCP traffic has no business on another interface.
     */
    setenv("UCX_NET_DEVICES", "lo", 0);
    /* Nothing may be left in the buffer at a fork. */
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (!options.quiet)
        print_setting(&options);
    return launch_rows(&rows, &options) ? EXIT_SUCCESS : EXIT_FAILURE;
}
