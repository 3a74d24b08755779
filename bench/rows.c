/* The standard rows, and the reading of a row's name: MEMORY/PATTERN/SIZE[/VARIANT...]. */
#include "rows.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_SIZE   (16UL << 30)
#define MAX_WINDOW (1UL << 20)

#define NO_HOOKS    "UCX_MEM_EVENTS=n"
#define NO_ATTACH   "UCX_TLS=posix,self"
#define SHM_ERRORS  "UCX_MM_ERROR_HANDLING=y"
#define BIG_SEGMENT "UCX_TCP_TX_SEG_SIZE=512k UCX_TCP_RX_SEG_SIZE=512k"
#define NO_IPC      "UCX_TLS=^cuda_ipc"
#define IPC_GETS    "UCX_CUDA_IPC_ENABLE_GET_ZCOPY=on"

/* Neighbours share a process and a connection where they can, so the order saves time. */
static const struct standard_row {
    const char *name, *target, *tuning;
} standard_rows[] = {
    {"host/process", "50", NO_HOOKS},
    {"host/pingpong/8", "1.1", ""},
    {"host/pingpong/4K", "1.3", ""},
    {"host/pingpong/64K", "1.5", ""},
    {"host/pingpong/1M", "1.7", ""},
    {"host/pingpong/16M", "2", ""},
    {"host/stream/8", "2.5", ""},
    {"host/stream/256", "2", ""},
    {"host/stream/64K", "1.7", ""},
    {"host/stream/1M", "2", ""},
    {"host/wildcard/8", "20", ""},
    {"host/unexpected/8", "-", ""},
    {"host/put/8", "15", NO_ATTACH},
    {"host/get/8", "15", NO_ATTACH},
    {"host/add/8", "-", ""},
    {"host/fetch-add/8", "-", ""},
    {"host/pingpong/8/am", "-", ""},
    {"host/stream/8/am", "-", ""},
    {"host/stream/1M/am", "-", ""},
    {"host/pingpong/8/bytes", "-", ""},
    {"host/stream/8/bytes", "-", ""},
    {"host/stream/1M/bytes", "-", ""},
    {"host/pingpong/8/errors", "28", SHM_ERRORS},
    {"host/pingpong/8/tcp", "1.1", BIG_SEGMENT},
    {"host/pingpong/64K/tcp", "2.4", BIG_SEGMENT},
    {"host/pingpong/1M/tcp", "3.8", BIG_SEGMENT},
    {"host/stream/8/tcp", "10", BIG_SEGMENT},
    {"host/stream/1M/tcp", "3.5", BIG_SEGMENT},

    {"cuda/init", "10", ""},
    {"cuda-host/stream/8", "2", ""},
    {"cuda/stream/8", "10", NO_IPC},
    {"cuda/stream/4K", "10", NO_IPC},
    {"cuda/stream/64K", "10", NO_IPC},
    {"cuda/stream/1M", "4", ""},
    {"cuda/stream/64M", "1", ""},
    {"cuda/pingpong/8", "8", NO_IPC},
    {"cuda/pingpong/64K", "8", NO_IPC},
    {"cuda/pingpong/1M", "8", NO_IPC},
    {"cuda/pingpong/64K/compute", "1", NO_IPC},
    {"cuda/halo/4K/compute", "2", NO_IPC},
    {"cuda/halo/64K/compute", "2", NO_IPC},
    {"cuda-pool/stream/64M", "10", ""},
    {"cuda-pool/put/1M", "50", ""},
    {"cuda/put/64K", "10", ""},
    {"cuda/get/64K", "100", IPC_GETS},
    {"cuda/handover/32K", "10b", IPC_GETS},
    {"cuda/stream/64K/am", "-", ""},
    {"cuda/pingpong/16M/tcp", "9", BIG_SEGMENT},
};

static bool is(const char *word, const char *name)
{
    return word != NULL && strcmp(word, name) == 0;
}

static size_t read_number(const struct row *row, const char *text, size_t least, size_t most)
{
    static const char units[] = "KMG";
    char *end;

    size_t number = strtoull(text, &end, 10);
    const char *unit = *end != '\0' ? strchr(units, toupper(*end)) : NULL;
    unsigned shift = unit != NULL ? 10 * (unit - units + 1) : 0;
    if (!isdigit(*text) || end[unit != NULL] != '\0' || number > most >> shift ||
        number << shift < least)
        bench_fail("%s: '%s' is not a number from %zu to %zu (K, M or G may follow)", row->name,
                   text, least, most);
    return number << shift;
}

static void read_memory(struct row *row, const char *word)
{
    row->uses_cuda = !is(word, "host");
    if (is(word, "cuda-host"))
        return;
    while (!is(word, memory_names[row->test.memory]))
        if (++row->test.memory == MEMORY_COUNT)
            bench_fail("%s: no standard row matches (see --list), and '%s' is no kind of memory",
                       row->name, word);
}

static void read_pattern(struct row *row, const char *word)
{
    row->test.pattern = pattern_named("pingpong");
    if (is(word, "init") || is(word, "process")) {
        row->timing = is(word, "init") ? TIME_INIT : TIME_PROCESS;
        return;
    }
    row->test.pattern = pattern_named(word);
    if (row->test.pattern == NULL)
        bench_fail("%s: expected a pattern after the memory; see --help", row->name);
    row->test.window = row->test.pattern->window;
}

static void read_variant(struct row *row, const char *word)
{
    struct bench_case *test = &row->test;

    if (is(word, "tcp"))
        test->tcp = true;
    else if (is(word, "errors"))
        test->error_handling = true;
    else if (is(word, "compute"))
        test->compute = true;
    else if (is(word, "am"))
        test->messaging = BY_ACTIVE_MESSAGE;
    else if (is(word, "bytes"))
        test->messaging = BY_BYTE_STREAM;
    else if (strncmp(word, "window=", strlen("window=")) == 0)
        test->window = read_number(row, strchr(word, '=') + 1, 1, MAX_WINDOW);
    else if (strncmp(word, "buffers=", strlen("buffers=")) == 0)
        test->buffers = read_number(row, strchr(word, '=') + 1, 1, MAX_WINDOW);
    else
        bench_fail("%s: '%s' is no variant; see --help", row->name, word);
}

static const char *find_conflict(const struct row *row)
{
    const struct bench_case *test = &row->test;

    if (row->timing == TIME_PROCESS && strcmp(row->name, "host/process") != 0)
        return "the whole process is timed only as host/process";
    if ((test->messaging != BY_TAG || test->compute) && !test->pattern->any_messaging)
        return "am, bytes and compute go only with pingpong, stream and halo";
    if (test->compute && test->size < sizeof(uint32_t))
        return "compute needs 4 bytes or more";
    if (test->pattern->polls && (test->size == 0 || test->window != 1))
        return "this needs 1 byte or more, and a window of 1";
    if (test->size == 0 && row->timing == TIME_ROUNDS &&
        (test->messaging == BY_BYTE_STREAM ||
         (test->messaging == BY_ACTIVE_MESSAGE && test->memory != MEMORY_HOST)))
        return "this needs 1 byte or more";
    if ((test->pattern->features & ATOMICS) &&
        (test->memory != MEMORY_HOST || (test->size != 4 && test->size != 8) || test->buffers != 0))
        return "atomics take 4 or 8 bytes of host memory, each in its own buffer";
    return NULL;
}

static void read_name(struct row *row)
{
    char copy[sizeof(row->name)];
    char *rest = memcpy(copy, row->name, sizeof(copy));

    read_memory(row, strsep(&rest, "/"));
    read_pattern(row, strsep(&rest, "/"));
    if (row->timing == TIME_ROUNDS)
        row->test.size = read_number(row, rest != NULL ? strsep(&rest, "/") : "", 0, MAX_SIZE);
    while (rest != NULL)
        read_variant(row, strsep(&rest, "/"));
    if (find_conflict(row) != NULL)
        bench_fail("%s: %s", row->name, find_conflict(row));
}

static void add_row(struct rows *rows, const char *name, const char *tuning)
{
    struct row row = {.target = "-", .tuning = tuning};

    for (unsigned i = 0; i < rows->count; i++)
        if (is(name, rows->row[i].name))
            return;
    if (snprintf(row.name, sizeof(row.name), "%s", name) >= (int)sizeof(row.name))
        bench_fail("a row's name has at most %zu characters", sizeof(row.name) - 1);
    if (rows->count == MAX_ROWS)
        bench_fail("one run takes at most %d rows", MAX_ROWS);
    for (size_t i = 0; i < COUNT(standard_rows); i++)
        if (is(name, standard_rows[i].name)) {
            row.target = standard_rows[i].target;
            row.tuning = standard_rows[i].tuning;
        }
    read_name(&row);
    rows->row[rows->count++] = row;
}

/* The size is a name's third part. Rows that time a start have none. */
static void add_sizes(struct rows *rows, const char *name, const char *tuning, const char *sizes)
{
    const char *pattern = strchr(name, '/');
    const char *size = pattern != NULL ? strchr(pattern + 1, '/') : NULL;
    char resized[256];

    if (sizes == NULL || size == NULL) {
        add_row(rows, name, tuning);
        return;
    }
    do {
        int length = (int)strcspn(sizes, ",");
        snprintf(resized, sizeof(resized), "%.*s/%.*s%s", (int)(size - name), name, length, sizes,
                 strchrnul(size + 1, '/'));
        add_row(rows, resized, tuning);
        sizes += length;
    } while (*sizes++ != '\0');
}

void rows_select(struct rows *rows, const char *pattern, const char *sizes)
{
    bool matched = false;

    for (size_t i = 0; i < COUNT(standard_rows); i++)
        if (fnmatch(pattern, standard_rows[i].name, 0) == 0) {
            add_sizes(rows, standard_rows[i].name, standard_rows[i].tuning, sizes);
            matched = true;
        }
    if (!matched && strpbrk(pattern, "*?[") != NULL)
        bench_fail("no standard row matches '%s'; see --list", pattern);
    if (!matched)
        add_sizes(rows, pattern, "", sizes);
}
