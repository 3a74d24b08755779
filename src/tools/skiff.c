/* The skiff command. */
#include "skiff.h"

#include <dlfcn.h>
#include <errno.h>

const char skiff_usage[] =
    "Usage: skiff run [--report] [--trace FILE] [--folder DIR] COMMAND...\n"
    "       skiff doctor [--json] [--port PORT] [--listen | HOST]\n"
    "       skiff --version\n"
    "\n"
    "run runs a program built for UCX, or an MPI launcher, on Skiff.\n"
    "  --report      at exit, print messages and bytes by peer, path and size, and any fallbacks\n"
    "  --trace FILE  write a timeline of all processes, to open in Perfetto\n"
    "  --folder DIR  where processes leave their records; all hosts must share it (default: "
    "$HOME)\n"
    "\n"
    "doctor measures each kind of memory between two processes, and says what would be faster.\n"
    "  --listen      wait for one doctor on another host\n"
    "  HOST          check the link to the doctor that listens there\n"
    "  --port PORT   of the listening doctor (13338; with 0 it chooses one)\n"
    "  --json        print JSON\n";

/* A loaded UCX module would otherwise put its own libraries under this very program. */
static void restart_on_skiff(char **argv)
{
    const char *preloaded = getenv("LD_PRELOAD");

    if (preloaded != NULL && strstr(preloaded, LIBDIR "/libucp.so.0") != NULL)
        bench_fail(
            "the loader takes %s, which is not Skiff's; check LD_LIBRARY_PATH and LD_PRELOAD",
            tool_library_path("libucp.so.0"));
    skiff_preload_libraries(LIBDIR);
    execv("/proc/self/exe", argv);
    bench_fail("cannot restart on Skiff's libraries: %s", strerror(errno));
}

int main(int argc, char **argv)
{
    static const struct option names[] = {
        {"help", no_argument, NULL, 'h'}, {"version", no_argument, NULL, 'V'}, {0}};
    static const char *const commands[] = {"run", "doctor"};

    if (tool_option(argc, argv, "+h", names, skiff_usage) == 'V') {
        printf("Skiff " PACKAGE_VERSION ", for programs built for UCX %d.%d\n", UCP_API_MAJOR,
               UCP_API_MINOR);
        return EXIT_SUCCESS;
    }
    if (optind == argc)
        tool_refuse("choose run or doctor");
    if (dlsym(RTLD_DEFAULT, "skiff_version") == NULL)
        restart_on_skiff(argv);

    int first = optind;
    bool runs = tool_choice("the command", argv[first], commands, COUNT(commands)) == 0;
    argv[first] = program_invocation_short_name;
    optind = 0;
    return (runs ? skiff_run : skiff_doctor)(argc - first, argv + first);
}
