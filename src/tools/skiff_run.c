/* skiff run: starts a command with Skiff preloaded, and with the settings that make MPI choose it.
 */
#include "record.h"
#include "skiff.h"

#include <errno.h>
#include <libgen.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

/* The user's own value of any of these stands. */
static const char *const mpi_settings[][2] = {
    /* Distributions exclude UCX from these two, and Open MPI takes it only for InfiniBand. */
    {"OMPI_MCA_pml", "^cm"},
    {"OMPI_MCA_osc", "^pt2pt"},
    {"OMPI_MCA_osc_ucx_priority", "200"},
    {"OMPI_MCA_pml_ucx_tls", "any"},
    {"OMPI_MCA_pml_ucx_devices", "any"},
    /* MPICH otherwise keeps messages within a host to itself. */
    {"MPIR_CVAR_NOLOCAL", "1"},
    {"MPIR_CVAR_CH4_NETMOD", "ucx"},
    {"PMIX_MCA_pmdl_ompi_include_envars", "OMPI_*,OPAL_*"}, /* its default, which is added to */
};

static void prepend(const char *name, const char *separator, const char *item)
{
    const char *old = getenv(name);
    char *value = old != NULL && *old != '\0' ? tool_format("%s%s%s", item, separator, old)
                                              : tool_format("%s", item);

    setenv(name, value, 1);
    free(value);
}

/*
 * MPICH and Slurm pass the whole environment to other hosts. Open MPI 4 and 5 each need a list; the
 * better known mca_base_env_list would forbid the user's -x.
 */
static void forward(const char *name)
{
    prepend("OMPI_MCA_mca_base_env_list_internal", ";", name);
    prepend("PMIX_MCA_pmdl_ompi_include_envars", ",", name);
}

void skiff_preload(const char *path)
{
    if (access(path, R_OK) != 0)
        bench_fail("cannot read %s: %s; is Skiff installed in full?", path, strerror(errno));
    if (strpbrk(path, " :") != NULL)
        bench_fail("the loader cannot preload '%s'; install Skiff in a path with no space or colon",
                   path);
    prepend("LD_PRELOAD", ":", path);
}

/* A run path beats LD_LIBRARY_PATH, but nothing beats a library that is already loaded. */
void skiff_preload_libraries(const char *folder)
{
    static const char *const names[] = {"libucm.so.0", "libucs.so.0", "libuct.so.0", "libucp.so.0"};

    for (size_t i = 0; i < COUNT(names); i++) {
        char *path = folder != NULL ? tool_format("%s/%s", folder, names[i])
                                    : realpath(tool_library_path(names[i]), NULL);

        skiff_preload(path != NULL ? path : names[i]);
        free(path);
    }
}

/* In a build tree it lies beside this program, and once installed in a folder beside libucp. */
static void preload_module(const char *name)
{
    char *program = realpath("/proc/self/exe", NULL);
    char *library = realpath(tool_library_path("libucp.so.0"), NULL);
    char *built = tool_format("%s/%s", dirname(program), name);
    char *installed = tool_format("%s/" PACKAGE "/%s", dirname(library), name);

    skiff_preload(access(built, R_OK) == 0 ? built : installed);
    free(program);
    free(library);
    free(built);
    free(installed);
}

static char *make_folder_in(const char *parent)
{
    char *absolute = parent != NULL ? realpath(parent, NULL) : NULL;
    char *folder = absolute != NULL ? tool_format("%s/.skiff-run-XXXXXX", absolute) : NULL;

    free(absolute);
    if (folder != NULL && mkdtemp(folder) != NULL)
        return folder;
    free(folder);
    return NULL;
}

/* The hosts of a cluster usually share the home folder. */
static char *make_folder(const char *chosen)
{
    const char *parents[] = {chosen != NULL ? chosen : getenv("HOME"), ".", getenv("TMPDIR"),
                             "/tmp"};
    char *folder = NULL;

    for (size_t i = 0; folder == NULL && i < (chosen != NULL ? 1 : COUNT(parents)); i++)
        folder = make_folder_in(parents[i]);
    if (folder == NULL)
        bench_fail("cannot make a folder in %s: %s; choose another with --folder",
                   chosen != NULL ? chosen : "/tmp", strerror(errno));
    return folder;
}

/* Returns the status as a shell would, or minus the error if the command cannot start. */
static int run_command(char **command)
{
    static const int passed_on[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGCHLD};
    posix_spawnattr_t attributes;
    sigset_t awaited, before;
    siginfo_t signal_info;
    int status = 0;
    pid_t child;

    signal(SIGCHLD, SIG_DFL);
    sigemptyset(&awaited);
    for (size_t i = 0; i < COUNT(passed_on); i++)
        sigaddset(&awaited, passed_on[i]);
    sigprocmask(SIG_BLOCK, &awaited, &before);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &before);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    int error = posix_spawnp(&child, command[0], NULL, &attributes, command, environ);
    posix_spawnattr_destroy(&attributes);
    /* What the terminal sends, the command has had too. */
    while (error == 0 && waitpid(child, &status, WNOHANG) == 0)
        if (sigwaitinfo(&awaited, &signal_info) > 0 && signal_info.si_code == SI_USER)
            kill(child, signal_info.si_signo);
    return error != 0 ? -error : WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

static void set_environment(const char *folder, bool reports, bool traces)
{
    skiff_preload_libraries(NULL);
    preload_module("libskiff_record.so");
    if (reports || traces)
        preload_module("libskiff_watch.so");
    for (size_t i = 0; i < COUNT(mpi_settings); i++)
        setenv(mpi_settings[i][0], mpi_settings[i][1], 0);
    setenv(RECORD_FOLDER, folder, 1);
    setenv(RECORD_DETAIL, traces ? "trace" : reports ? "report" : "use", 1);
    forward("LD_PRELOAD");
    forward(RECORD_FOLDER);
    forward(RECORD_DETAIL);
}

int skiff_run(int argc, char **argv)
{
    static const struct option names[] = {{"help", no_argument, NULL, 'h'},
                                          {"report", no_argument, NULL, 'r'},
                                          {"trace", required_argument, NULL, 't'},
                                          {"folder", required_argument, NULL, 'f'},
                                          {0}};
    const char *trace_path = NULL, *parent = NULL;
    bool reports = false;

    for (int option; (option = tool_option(argc, argv, "+h", names, skiff_usage)) != -1;) {
        reports |= option == 'r';
        trace_path = option == 't' ? optarg : trace_path;
        parent = option == 'f' ? optarg : parent;
    }
    if (optind == argc)
        tool_refuse("run needs a command");
    FILE *trace = trace_path != NULL ? fopen(trace_path, "we") : NULL;
    if (trace_path != NULL && trace == NULL)
        bench_fail("cannot write %s: %s", trace_path, strerror(errno));

    char *folder = make_folder(parent);
    set_environment(folder, reports, trace != NULL);
    int status = run_command(argv + optind);
    if (skiff_summarize(folder, reports, trace) == 0 && status >= 0)
        fprintf(
            stderr,
            "skiff: no process used Skiff. The program must call libucp, as an MPI built with UCX "
            "does\n"
            "(see `ompi_info | grep ucx` or `mpichversion`). Hosts that do not share the folder\n"
            "%s go unseen.\n",
            dirname(folder));
    free(folder);
    if (trace != NULL && fclose(trace) != 0) {
        fprintf(stderr, "skiff: cannot write %s: %s\n", trace_path, strerror(errno));
        status = status != 0 ? status : EXIT_FAILURE;
    }
    if (status >= 0)
        return status;
    fprintf(stderr, "skiff: cannot run %s: %s\n", argv[optind], strerror(-status));
    return status == -ENOENT ? 127 : 126;
}
