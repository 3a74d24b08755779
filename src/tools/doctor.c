/* skiff doctor: forks the processes that examine a link, so that it outlives them, and reports. */
#include "doctor.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define PATIENCE 120 /* seconds */

static const char *const states[] = {"not tried", "works", "unavailable", "failed"};

static pid_t start_examiner(struct diagnosis *diagnosis, struct end end, int unused_socket)
{
    pid_t child = fork();

    if (child < 0)
        bench_fail("cannot fork: %s", strerror(errno));
    if (child > 0)
        return child;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    alarm(PATIENCE);
    close(unused_socket);
    bench_failure = &diagnosis->failure;
    if (end.host != NULL)
        end.socket = tool_connect(end.host, end.port, AF_INET);
    doctor_examine(diagnosis, end);
    _exit(EXIT_SUCCESS);
}

static void await_examiner(struct diagnosis *diagnosis, pid_t child)
{
    int status = 0;

    waitpid(child, &status, 0);
    if (WIFSIGNALED(status))
        snprintf(diagnosis->failure, sizeof(diagnosis->failure), "%s",
                 WTERMSIG(status) == SIGALRM
                     ? "no answer in time; check firewalls and UCX_NET_DEVICES"
                     : strsignal(WTERMSIG(status)));
}

/* The two are siblings, as ranks are: a parent may attach to its child where they may not. */
static void examine_here(struct diagnosis *diagnoses)
{
    int sockets[2];
    pid_t pair[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) != 0)
        bench_fail("cannot create sockets: %s", strerror(errno));
    for (int i = 0; i < 2; i++)
        pair[i] = start_examiner(&diagnoses[i], (struct end){i == 0, true, .socket = sockets[i]},
                                 sockets[!i]);
    for (int i = 0; i < 2; i++)
        close(sockets[i]);
    for (int i = 0; i < 2; i++)
        await_examiner(&diagnoses[i], pair[i]);
    if (*diagnoses[1].failure != '\0' &&
        (*diagnoses->failure == '\0' || strstr(diagnoses->failure, "has gone") != NULL))
        memcpy(diagnoses->failure, diagnoses[1].failure, sizeof(diagnoses->failure));
}

static int await_caller(unsigned port)
{
    int listener = tool_listen(&port, AF_INET);
    const char *peer;

    fprintf(stderr, "Waiting for `skiff doctor THIS_HOST` on port %u\n", port);
    int fd = tool_accept(listener, &peer);
    fprintf(stderr, "Checking the link to %s\n", peer);
    close(listener);
    return fd;
}

static void print_text(const struct diagnosis *diagnosis)
{
    printf("Skiff " PACKAGE_VERSION ", %s\n\n%-13s %10s %12s  %s\n",
           tool_library_path("libucp.so.0"), "memory", "latency", "bandwidth",
           "transport, and path of large messages");
    for (int i = 0; i < MEMORY_COUNT; i++) {
        const struct examination *result = &diagnosis->memory[i];

        if (result->state == WORKS)
            printf("%-13s %7.2f us %7.0f MB/s  %s, %s\n", memory_names[i], result->microseconds,
                   result->megabytes_per_second, result->transport, result->path);
        else
            printf("%-13s %10s %12s  %s%s%s\n", memory_names[i], "-", "-", states[result->state],
                   result->state == UNAVAILABLE ? ": " : "",
                   result->state == UNAVAILABLE ? result->path : "");
    }
    for (unsigned i = 0; i < diagnosis->finding_count; i++) {
        const struct finding *finding = &diagnosis->findings[i];

        printf("\n%s\n", finding->cause);
        if (*finding->fix != '\0')
            printf("  Fix: %s\n", finding->fix);
    }
    for (unsigned i = 0; i < diagnosis->ignored_count; i++)
        printf("%s  %s\n", i == 0 ? "\nSettings of UCX that have no effect on Skiff:\n" : "",
               diagnosis->ignored[i]);
    if (*diagnosis->failure != '\0')
        printf("\nFAILED: %s\n", diagnosis->failure);
    else
        puts("\nMessages flow.");
}

static void print_member(const char *before, const char *name, const char *text)
{
    printf("%s\"%s\": ", before, name);
    tool_print_json(stdout, text);
}

static void print_json(const struct diagnosis *diagnosis)
{
    printf("{\"ok\": %s", *diagnosis->failure == '\0' ? "true" : "false");
    print_member(", ", "error", diagnosis->failure);
    print_member(", ", "version", PACKAGE_VERSION);
    print_member(", ", "library", tool_library_path("libucp.so.0"));
    printf(",\n \"memory\": {");
    for (int i = 0; i < MEMORY_COUNT; i++) {
        const struct examination *result = &diagnosis->memory[i];

        printf("%s\n  \"%s\": ", i > 0 ? "," : "", memory_names[i]);
        print_member("{", "state", states[result->state]);
        if (result->state == WORKS) {
            print_member(", ", "transport", result->transport);
            print_member(", ", "path", result->path);
            printf(", \"latency_us\": %.3f, \"bandwidth_mb_s\": %.1f", result->microseconds,
                   result->megabytes_per_second);
        } else if (result->state == UNAVAILABLE) {
            print_member(", ", "reason", result->path);
        }
        putchar('}');
    }
    printf("},\n \"findings\": [");
    for (unsigned i = 0; i < diagnosis->finding_count; i++) {
        print_member(i > 0 ? ",\n  {" : "\n  {", "cause", diagnosis->findings[i].cause);
        print_member(", ", "fix", diagnosis->findings[i].fix);
        putchar('}');
    }
    printf("],\n \"ignored_settings\": [");
    for (unsigned i = 0; i < diagnosis->ignored_count; i++) {
        fputs(i > 0 ? ", " : "", stdout);
        tool_print_json(stdout, diagnosis->ignored[i]);
    }
    puts("]}");
}

int skiff_doctor(int argc, char **argv)
{
    static const struct option names[] = {{"help", no_argument, NULL, 'h'},
                                          {"json", no_argument, NULL, 'j'},
                                          {"listen", no_argument, NULL, 'l'},
                                          {"port", required_argument, NULL, 'p'},
                                          {0}};
    struct diagnosis *diagnoses = mmap(NULL, 2 * sizeof(*diagnoses), PROT_READ | PROT_WRITE,
                                       MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    bool as_json = false, listens = false;
    unsigned port = 13338;

    for (int option; (option = tool_option(argc, argv, "h", names, skiff_usage)) != -1;) {
        as_json |= option == 'j';
        listens |= option == 'l';
        port = option == 'p' ? tool_number("--port", optarg, 0, UINT16_MAX) : port;
    }
    if (argc - optind > !listens)
        tool_refuse("doctor takes one host, or --listen");
    if (diagnoses == MAP_FAILED)
        bench_fail("cannot map memory: %s", strerror(errno));
    signal(SIGCHLD, SIG_DFL);

    struct end end = {!listens, .socket = listens ? await_caller(port) : -1, .host = argv[optind],
                      .port = port};
    if (isatty(STDERR_FILENO))
        fputs("Measuring...\r", stderr);
    if (listens || end.host != NULL)
        await_examiner(diagnoses, start_examiner(diagnoses, end, -1));
    else
        examine_here(diagnoses);
    (as_json ? print_json : print_text)(diagnoses);
    return fflush(stdout) == 0 && *diagnoses->failure == '\0' ? EXIT_SUCCESS : EXIT_FAILURE;
}
