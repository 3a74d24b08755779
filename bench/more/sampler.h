/* The command line, sampling and output of this folder's programs. It needs no library. */
#ifndef SKIFF_BENCH_SAMPLER_H
#define SKIFF_BENCH_SAMPLER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A row's name is PREFIX/SIZE, or PREFIX/SIZE/SUFFIX. */
struct name {
    char text[96];
};

extern bool listing; /* --list: name the rows, and run none */

void read_command_line(int argc, char **argv, const char *purpose);
__attribute__((noreturn, format(printf, 1, 2))) void quit(const char *format, ...);

/* Takes the next of a list such as "8,4K", which --size replaces. `*place` starts as NULL. */
bool next_size(const char *usual, const char **place, size_t *size);
struct name row_name(const char *prefix, size_t size, const char *suffix);
/* Whether to run the row. With --list it prints the name, and says no. */
bool row_wanted(struct name name);
void row_print(struct name name, double value, size_t bytes, unsigned samples);
/* Prints the median time of one of a round's `parts`. `batch` returns the seconds it took. */
void row_sample(struct name name, double (*batch)(uint64_t rounds), double parts, size_t bytes);
/* Names the libucp that this process has mapped, or "none". */
void print_library(void);

double seconds_now(void);
unsigned cpu_count(void);
/* Binds the caller to the CPU at this place in --cpus. */
void pin_to(unsigned place);
void *shared_memory(size_t size);
/* Returns whether all succeeded. The first failure, or --timeout, ends the others. */
bool run_processes(unsigned count, void (*body)(unsigned rank));

/* A payload that differs with `seed` and with its place. */
void payload_fill(void *data, size_t size, unsigned seed);
void payload_check(const void *data, size_t size, unsigned seed);

#endif
