/* The parts of the skiff command. */
#ifndef SKIFF_COMMAND_H
#define SKIFF_COMMAND_H

#include "tool.h"

extern const char skiff_usage[];

/* Each returns the exit status. */
int skiff_run(int argc, char **argv);
int skiff_doctor(int argc, char **argv);

/* Puts a library before those in LD_PRELOAD. */
void skiff_preload(const char *path);
/* Skiff's four, from this folder, or with NULL the ones that are loaded. */
void skiff_preload_libraries(const char *folder);

/* Reads the records in a folder and removes it. `trace` may be NULL. Returns how many it found. */
size_t skiff_summarize(const char *folder, bool reports, FILE *trace);

#endif
