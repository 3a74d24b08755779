/* Implements loading.h. Links none of the libraries under test. */
#include "loading.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* By path where the harness gives one, since a sanitizer's dlopen ignores the run path. */
void *open_library(const char *name)
{
    const char *listed = getenv("SKIFF_TEST_LIBDIRS");
    char *folders = strdup(listed != NULL ? listed : "");
    void *library = NULL;

    for (char *rest = folders; library == NULL && rest != NULL;) {
        const char *folder = strsep(&rest, ":");
        char path[PATH_MAX];

        snprintf(path, sizeof(path), "%s%s%s.so.0", folder, *folder != '\0' ? "/" : "", name);
        library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    }
    free(folders);
    if (library == NULL)
        FAIL("cannot open %s: %s", name, dlerror());
    test_confirm_library(name);
    return library;
}

void *find_symbol(void *library, const char *name)
{
    if (library == NULL)
        FAIL("cannot open the library that has %s: %s", name, dlerror());
    void *symbol = dlsym(library, name);
    if (symbol == NULL)
        FAIL("%s", dlerror());
    return symbol;
}

static const char *own_path(void)
{
    static char path[PATH_MAX];

    CHECK(realpath("/proc/self/exe", path) != NULL);
    return path;
}

const char *beside_program(const char *name)
{
    static char path[2 * PATH_MAX];
    const char *self = own_path();

    snprintf(path, sizeof(path), "%.*s/%s", (int)(strrchr(self, '/') - self), self, name);
    return path;
}

const outcome_t *run_command(const char *format, ...)
{
    static const char preamble[] = "exec 2>&1; ulimit -c 0; ";
    static outcome_t outcome;
    char command[2 * PATH_MAX];
    char *typed = stpcpy(command, preamble);
    va_list args;

    va_start(args, format);
    vsnprintf(typed, sizeof(command) - sizeof(preamble), format, args);
    va_end(args);
    test_trying("%s", typed);
    CHECK_EQ(0, setenv("SELF", own_path(), 1));
    FILE *stream = popen(command, "r");
    CHECK(stream != NULL);
    outcome.output[fread(outcome.output, 1, sizeof(outcome.output) - 1, stream)] = '\0';
    outcome.succeeded = pclose(stream) == 0;
    return &outcome;
}

const char *output_if(const char *file, int line, bool success, const outcome_t *outcome)
{
    if (outcome->succeeded != success)
        test_fail(file, line, "expected the command to %s, but it did not. Its output:\n%s",
                  success ? "succeed" : "fail", outcome->output);
    return outcome->output;
}
