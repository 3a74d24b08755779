/* Finds the ucx.conf files and reads them the way they were meant, or says why it cannot. */
#include <ucs/config/sources.h>
#include <ucs/debug/log_def.h>
#include <ucs/sys/string.h>
#include <ucs/sys/text.h>

#include <ctype.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <ini.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_FILE_SIZE ((off_t)UCS_MBYTE)

UCS_LIST_HEAD(ucs_config_lines);
bool ucs_config_load_failed;

typedef struct {
    FILE *stream;
    const char *path;
    char *line;
    size_t capacity;
    int line_number;
    bool for_other_hosts; /* a filter of the current section did not match */
    bool section_has_settings;
    bool failed;
} reader_t;

static void complain(reader_t *reader, int line_number, const char *problem)
{
    ucs_error("%s:%d: %s", reader->path, line_number, problem);
    reader->failed = true;
}

static char *skip_blanks(char *text)
{
    return text + strspn(text, UCS_BLANKS);
}

/* As in a shell, a comment starts only after a blank. */
static char *find_comment(char *text)
{
    while (*text && !(isblank((unsigned char)text[0]) && (text[1] == '#' || text[1] == ';'))) {
        text++;
    }
    return text;
}

const char *ucs_config_unquote(char *value, bool in_file)
{
    char *start = skip_blanks(value);
    char quote = *start;

    if (quote == '"' || quote == '\'') {
        char *end = strchr(++start, quote);

        if (!end) {
            return "the closing quote is missing";
        }
        *end = '\0';
        end = skip_blanks(end + 1);
        if (*end && *end != '#' && *end != ';') {
            return "text follows the closing quote; put the whole value in one pair of quotes";
        }
    } else if (in_file) {
        *find_comment(value) = '\0';
        start = value;
    }
    start = ucs_strtrim(start);
    memmove(value, start, strlen(start) + 1);

    if (strstr(value, "\u201c") || strstr(value, "\u2018") || strstr(value, "\u00a0")) {
        return "the value has a typographic quote or a no-break space; type it again in plain text";
    }
    if (in_file && quote != '\'' && strchr(value, '$')) {
        return "variables are not expanded; write the value out, or put it in single quotes";
    }
    if (in_file && *value && value[strlen(value) - 1] == '\\') {
        return "a value cannot continue on the next line";
    }
    return NULL;
}

/* Gives inih the next line without indentation, which it would take for a continuation. */
static char *next_line(char *buffer, int max, void *arg)
{
    static const char byte_order_mark[] = "\ufeff";
    static const char export[] = "export";
    reader_t *reader = arg;
    ssize_t length = getline(&reader->line, &reader->capacity, reader->stream);

    if (length < 0) {
        return NULL;
    }
    reader->line_number++;

    char *text = reader->line;
    if (strlen(text) != (size_t)length || strchr(ucs_strtrim(text), '\r')) {
        complain(reader, reader->line_number,
                 "save the file as UTF-8 text with LF or CRLF line ends");
        return NULL;
    }
    if (strncmp(text, byte_order_mark, strlen(byte_order_mark)) == 0) {
        text += strlen(byte_order_mark);
    }
    text = skip_blanks(text);
    if (strncmp(text, export, strlen(export)) == 0 &&
        isblank((unsigned char)text[strlen(export)])) {
        text = skip_blanks(text + strlen(export));
    }
    if (*text == '[') {
        reader->for_other_hosts = reader->section_has_settings = false;
    }
    snprintf(buffer, (size_t)max, "%.*s\n", max - 2, text);
    return buffer;
}

static void free_line(ucs_config_line_t *line)
{
    free(line->name);
    free(line->value);
    free(line->origin);
    free(line);
}

static const char *keep_line(const reader_t *reader, const char *name, const char *value)
{
    ucs_config_line_t *line = calloc(1, sizeof(*line));
    char origin[PATH_MAX + 16];

    if (!line) {
        return "out of memory";
    }
    snprintf(origin, sizeof(origin), "%s:%d: ", reader->path, reader->line_number);
    *line =
        (ucs_config_line_t){.name = strdup(name), .value = strdup(value), .origin = strdup(origin)};
    if (!line->name || !line->value || !line->origin) {
        free_line(line);
        return "out of memory";
    }
    for (char *letter = line->name; *letter; letter++) {
        *letter = (char)toupper((unsigned char)*letter);
    }
    ucs_list_add_head(&ucs_config_lines, &line->list);
    return NULL;
}

static const char *interpret(reader_t *reader, const char *name, const char *value)
{
    static const char name_characters[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_" UCS_DIGITS;
    char buffer[128];
    const char *property = ucs_config_host_property(name, buffer, sizeof(buffer));

    if (property) {
        reader->for_other_hosts |= fnmatch(value, property, FNM_CASEFOLD) != 0;
        return reader->section_has_settings
                   ? "a filter must come before the settings of its [section]"
                   : NULL;
    }
    if (!*name || name[strspn(name, name_characters)]) {
        return "expected a name such as UCX_TLS, or a filter: CPU vendor, CPU model or Product "
               "name";
    }
    reader->section_has_settings = true;
    return reader->for_other_hosts ? NULL : keep_line(reader, name, value);
}

static int take_pair(void *arg, const char *section UCS_V_UNUSED, const char *name,
                     const char *cut_value UCS_V_UNUSED)
{
    reader_t *reader = arg;
    /* inih cuts a value at 200 bytes, and at a semicolon even in quotes, so use the line itself. */
    char *value = reader->line + strcspn(reader->line, "=:") + 1;
    const char *problem = ucs_config_unquote(value, true);

    if (problem || (problem = interpret(reader, name, value))) {
        complain(reader, reader->line_number, problem);
    }
    return 1;
}

/* Anyone may have left a file, or a link, in a shared working folder. */
static bool is_ours(const char *path, const struct stat *file)
{
    struct stat link;

    return file->st_uid == geteuid() && lstat(path, &link) == 0 && link.st_uid == geteuid();
}

static bool read_file(const char *folder, bool only_if_ours)
{
    char path[PATH_MAX];
    struct stat file;

    if (!folder || !*folder ||
        snprintf(path, sizeof(path), "%s/" UCX_CONFIG_FILE_NAME, folder) >= PATH_MAX ||
        stat(path, &file) != 0) {
        return true;
    }

    /* O_NONBLOCK: opening a pipe must not hang the program. */
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    reader_t reader = {.path = path,
                       .stream = fd >= 0 && fstat(fd, &file) == 0 ? fdopen(fd, "r") : NULL};
    if (only_if_ours && !is_ours(path, &file)) {
        ucs_warn("%s is not obeyed: it belongs to another user. Set UCX_CONFIG_DIR=. to use it.",
                 path);
    } else if (!reader.stream) {
        ucs_warn("%s is not obeyed: %m", path);
    } else if (!S_ISREG(file.st_mode) || file.st_size > MAX_FILE_SIZE) {
        ucs_warn("%s is not obeyed: it is not a regular file of at most 1 MiB", path);
    } else {
        int bad_line = ini_parse_stream(next_line, &reader, take_pair, &reader);

        if (bad_line != 0) {
            complain(&reader, bad_line, "expected NAME=value, [section] or a # comment");
        }
    }

    free(reader.line);
    if (reader.stream) {
        fclose(reader.stream);
    } else if (fd >= 0) {
        close(fd);
    }
    return !reader.failed;
}

static const char *folder_beside_library(char *buffer, size_t max)
{
    Dl_info library;

    if (!dladdr((void *)next_line, &library) || !strchr(library.dli_fname, '/')) {
        return NULL;
    }
    snprintf(buffer, max, "%.*s../etc/ucx",
             (int)(ucs_basename(library.dli_fname) - library.dli_fname), library.dli_fname);
    return buffer;
}

static bool is_working_folder(const char *folder)
{
    struct stat named;
    struct stat working;

    return folder && stat(folder, &named) == 0 && stat(".", &working) == 0 &&
           named.st_dev == working.st_dev && named.st_ino == working.st_ino;
}

bool ucs_config_read_files(void)
{
    char beside[PATH_MAX];
    const char *trusted[] = {SYSCONFDIR "/ucx", folder_beside_library(beside, sizeof(beside)),
                             secure_getenv("HOME"), secure_getenv("UCX_CONFIG_DIR")};
    bool trust_working = false;
    bool valid = true;

    while (!ucs_list_is_empty(&ucs_config_lines)) {
        free_line(ucs_list_extract_head(&ucs_config_lines, ucs_config_line_t, list));
    }
    for (size_t i = 0; i < ucs_static_array_size(trusted); i++) {
        if (is_working_folder(trusted[i])) {
            trust_working = true; /* its file is read once, last */
        } else {
            valid &= read_file(trusted[i], false);
        }
    }
    /* The caller of a set-user-id program chooses its working folder. */
    if (trust_working || !getauxval(AT_SECURE)) {
        valid &= read_file(".", !trust_working);
    }
    return valid;
}

const char *ucs_config_file_value(const char *name, const char **origin)
{
    const ucs_config_line_t *line;

    ucs_list_for_each(line, &ucs_config_lines, list) {
        if (strcmp(line->name, name) == 0) {
            *origin = line->origin;
            return line->value;
        }
    }
    return NULL;
}
