/* Text helpers that stay inside libucs. */
#ifndef UCS_TEXT_H
#define UCS_TEXT_H

#include <ucs/sys/compiler_def.h>

#include <stdbool.h>
#include <stdio.h>

#define UCS_DIGITS "0123456789"
#define UCS_BLANKS " \t\r\n"

/* Adds to the string in buffer. False if the result was cut short. */
bool ucs_append(char *buffer, size_t max, const char *format, ...) UCS_F_PRINTF(3, 4);

/* 64-bit FNV-1a. */
uint64_t ucs_hash_text(const char *text);

/* Reads an unsigned decimal number, with a point in any locale. Returns what follows it and any
 * blanks, or NULL if there is no number. */
const char *ucs_read_decimal(const char *text, long double *number);

/* Opens "stdout", "stderr" or a file name pattern, which may start with "file:". Logs failure. */
FILE *ucs_open_output(const char *destination, const char *mode);
void ucs_close_output(FILE *stream);

/* The first line of a small file, or "" if it cannot be read. */
const char *ucs_read_first_line(const char *path, char *buffer, int max);

/* This host's name, without its domain. */
const char *ucs_host_name(void);

#endif
