/* Opens libraries and starts programs, for tests of what happens as the libraries load. */
#ifndef SKIFF_TEST_LOADING_H
#define SKIFF_TEST_LOADING_H

#include "test.h"

#include <dlfcn.h>

/* Opens a library under test, such as "libucp", privately, and confirms which file that is. */
void *open_library(const char *name);
/* Fails if the symbol is missing. */
void *find_symbol(void *library, const char *name);
#define FIND(library, function) ((__typeof__(&(function)))find_symbol(library, #function))

/* The path of a file in this program's folder, valid until the next call. */
const char *beside_program(const char *name);

typedef struct {
    bool succeeded;
    char output[65536]; /* both streams */
} outcome_t;

/* Runs a shell command in which $SELF names this program. The result is valid until the next call,
 * and a failed check names the command. */
TEST_PRINTF(1) const outcome_t *run_command(const char *format, ...);
/* Fails unless the command ended as expected, and gives its output. */
#define OUTPUT_IF(success, ...) output_if(__FILE__, __LINE__, success, run_command(__VA_ARGS__))
const char *output_if(const char *file, int line, bool success, const outcome_t *outcome);

#endif
