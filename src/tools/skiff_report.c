/* Turns the records of a run into a report and a trace. See record.h. */
#include "skiff.h"

#include <ucs/sys/string.h>

#include <dirent.h>
#include <inttypes.h>
#include <uthash.h>

#define MAX_ROWS 32 /* in a table; a job of N ranks has N^2 pairs */

struct process {
    const char *file;
    char name[128];
    bool has_ended;
    uint64_t peak;
};

struct row {
    char *label;
    uint64_t order, messages, bytes;
    UT_hash_handle hh;
};

/* The order of a worker's row is the index of its process. */
static struct row *workers, *by_peer, *by_path, *by_size, *notes;
static struct process *processes;
static FILE *trace;
static uint64_t trace_start, trace_events;

static uint64_t number(const char *field)
{
    return strtoull(field, NULL, 10);
}

/* Takes over the label. */
static void add(struct row **table, char *label, uint64_t order, uint64_t messages, uint64_t bytes)
{
    struct row *row;

    HASH_FIND_STR(*table, label, row);
    if (row == NULL) {
        row = tool_zeros(sizeof(*row));
        *row = (struct row){.label = label, .order = order};
        HASH_ADD_KEYPTR(hh, *table, label, strlen(label), row);
    } else {
        free(label);
    }
    row->messages += messages;
    row->bytes += bytes;
}

static const char *peer_name(const char *worker)
{
    struct row *row;

    HASH_FIND_STR(workers, worker, row);
    return row != NULL ? processes[row->order].name : "another process";
}

static void learn_name(struct process *process, char **fields)
{
    if (strcmp(fields[0], "process") == 0) {
        if (fields[1][0] != '-')
            snprintf(process->name, sizeof(process->name), "rank %s@%s", fields[1], fields[2]);
        else
            snprintf(process->name, sizeof(process->name), "%s[%s]@%s", fields[4], fields[3],
                     fields[2]);
    } else if (strcmp(fields[0], "worker") == 0) {
        add(&workers, tool_format("%s", fields[1]), process - processes, 0, 0);
    } else if (strcmp(fields[0], "event") == 0 &&
               (trace_start == 0 || number(fields[7]) < trace_start)) {
        trace_start = number(fields[7]);
    }
}

static void write_member(const char *name, const char *text, char following)
{
    fprintf(trace, "\"%s\":", name);
    tool_print_json(trace, text);
    fputc(following, trace);
}

/* Operations overlap without nesting, which only asynchronous events may. */
static void write_event(const struct process *process, char **fields)
{
    trace_events++;
    for (int end = 0; end < 2; end++) {
        fprintf(trace,
                ",\n{\"ph\":\"%c\",\"cat\":\"ucp\",\"id\":%" PRIu64 ",\"pid\":%td,\"tid\":%" PRIu64
                ",\"ts\":%.3f,",
                "be"[end], trace_events, process - processes + 1, number(fields[6]),
                (double)(int64_t)(number(fields[7 + end]) - trace_start) / 1e3);
        write_member("name", fields[2], end ? '}' : ',');
        if (end)
            break;
        fputs("\"args\":{", trace);
        if (strcmp(fields[1], "0") != 0)
            write_member("peer", peer_name(fields[1]), ',');
        write_member("memory", fields[3], ',');
        write_member("path", fields[4], ',');
        fprintf(trace, "\"bytes\":%" PRIu64 "}}", number(fields[5]));
    }
}

static void take_item(struct process *process, char **fields)
{
    uint64_t size = number(fields[5]), messages = number(fields[6]), bytes = number(fields[7]);
    char text[32];

    process->has_ended = strcmp(fields[0], "end") == 0;
    if (strcmp(fields[0], "sent") == 0) {
        add(&by_peer, tool_format("%s -> %s", process->name, peer_name(fields[1])), 0, messages,
            bytes);
        add(&by_path, tool_format("%s (%s, %s)", fields[4], fields[2], fields[3]), 0, messages,
            bytes);
        add(&by_size, tool_format("up to %s", ucs_memunits_to_str(size, text, sizeof(text))), size,
            messages, bytes);
    } else if (strcmp(fields[0], "peak") == 0) {
        process->peak = number(fields[1]);
    } else if (strcmp(fields[0], "note") == 0) {
        add(&notes, tool_format("%s: %s", process->name, fields[1]), 0, 1, 0);
    } else if (trace != NULL && strcmp(fields[0], "event") == 0) {
        write_event(process, fields);
    } else if (trace != NULL && strcmp(fields[0], "process") == 0) {
        fprintf(trace, ",\n{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":%td,\"args\":{",
                process - processes + 1);
        write_member("name", process->name, '}');
        fputc('}', trace);
    }
}

static void read_record(struct process *process, void (*take)(struct process *, char **))
{
    FILE *file = fopen(process->file, "re");
    char *fields[9], *line = NULL;
    size_t size = 0;

    /* A process that was killed may leave half a line. */
    while (file != NULL && getline(&line, &size, file) > 0 && strchr(line, '\n') != NULL) {
        tool_split(line, fields, COUNT(fields));
        take(process, fields);
    }
    free(line);
    if (file != NULL)
        fclose(file);
}

static int in_order(const struct row *a, const struct row *b)
{
    if (a->order != b->order)
        return a->order < b->order ? -1 : 1;
    return a->bytes != b->bytes ? (a->bytes > b->bytes ? -1 : 1) : strverscmp(a->label, b->label);
}

static void print_table(const char *title, struct row **table, bool with_figures)
{
    unsigned count = 0;

    HASH_SORT(*table, in_order);
    if (with_figures)
        fprintf(stderr, "\n%12s %16s  %s\n", "messages", "bytes", title);
    else
        fprintf(stderr, "%s:%s\n", title, *table == NULL ? " none" : "");
    for (const struct row *row = *table; row != NULL && count++ < MAX_ROWS; row = row->hh.next) {
        if (with_figures)
            fprintf(stderr, "%12" PRIu64 " %16" PRIu64, row->messages, row->bytes);
        fprintf(stderr, "  %s\n", row->label);
    }
    if (count > MAX_ROWS)
        fprintf(stderr, "%31sand %u more\n", "", HASH_COUNT(*table) - MAX_ROWS);
}

static void print_report(size_t count)
{
    const struct process *fullest = processes;

    fprintf(stderr, "\nSkiff report: %zu process%s\n", count, count == 1 ? "" : "es");
    if (by_peer != NULL) {
        print_table("by peer", &by_peer, true);
        print_table("by path", &by_path, true);
        print_table("by size", &by_size, true);
    } else {
        fputs("No process sent a message through Skiff.\n", stderr);
    }
    fputc('\n', stderr);
    for (const struct process *process = processes; process < processes + count; process++) {
        fullest = process->peak > fullest->peak ? process : fullest;
        if (!process->has_ended)
            fprintf(stderr, "%s was killed or is still running, so its counts are missing\n",
                    process->name);
    }
    fprintf(stderr, "Unexpected-queue peak: %" PRIu64 " bytes%s%s\n", fullest->peak,
            fullest->peak > 0 ? ", on " : "", fullest->peak > 0 ? fullest->name : "");
    print_table("Fallbacks", &notes, false);
}

size_t skiff_summarize(const char *folder, bool reports, FILE *trace_file)
{
    DIR *listing = opendir(folder);
    size_t count = 0;

    for (const struct dirent *entry; listing != NULL && (entry = readdir(listing)) != NULL;) {
        if (entry->d_name[0] == '.')
            continue;
        processes = reallocarray(processes, count + 1, sizeof(*processes));
        if (processes == NULL)
            bench_fail("out of memory");
        processes[count++] = (struct process){.file = tool_format("%s/%s", folder, entry->d_name)};
    }
    if (listing != NULL)
        closedir(listing);
    trace = trace_file;
    if (trace != NULL)
        fputs("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n{\"ph\":\"M\",\"name\":\"version\","
              "\"pid\":0,"
              "\"args\":{\"skiff\":\"" PACKAGE_VERSION "\"}}",
              trace);
    for (size_t i = 0; i < count; i++)
        read_record(&processes[i], learn_name);
    for (size_t i = 0; i < count; i++) {
        read_record(&processes[i], take_item);
        unlink(processes[i].file);
    }
    rmdir(folder);
    if (trace != NULL)
        fputs("\n]}\n", trace);
    if (reports && count > 0)
        print_report(count);
    else if (notes != NULL)
        print_table("Skiff's notes", &notes, false);
    return count;
}
