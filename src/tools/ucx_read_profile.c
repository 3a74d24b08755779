/* ucx_read_profile: shows a file that the profiling macros wrote. See ucs/profile/format.h. */
#include "tool.h"

#include <ucs/profile/format.h>
#include <ucs/profile/profile_defs.h>

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>

static const char usage[] =
    "Usage: ucx_read_profile [-T THREADS] [-t UNIT] [-r] FILE\n"
    "Shows what a program recorded under UCX_PROFILE_MODE=accum, log or both.\n"
    "  -T THREADS  all (default), or a list such as 1,3; they count from 1\n"
    "  -t UNIT     sec, msec, usec (default) or nsec\n"
    "  -r          raw output, with no colour or pager, as it always is\n";

struct location {
    uint64_t type, line, count, time;
    char file[64], function[64], name[64];
};

struct event {
    const struct location *location;
    uint64_t time, param32, param64;
    const struct event *end; /* of the scope that this begins, if the log has it */
    struct event *outer;
};

static struct {
    const char *path;
    unsigned long line;
    const char *unit;
    double nanoseconds; /* in one unit */
    bool shows_all, shows[1024];
    struct location locations[SHRT_MAX];
    size_t location_count;
    struct event *events; /* of the thread being read */
    size_t event_count, event_room;
    uint64_t thread, tid, dropped;
} profile = {.unit = "usec", .nanoseconds = 1e3, .shows_all = true};

static uint64_t number(const char *field, uint64_t most)
{
    char *end;

    errno = 0;
    uint64_t value = strtoull(field, &end, 10);
    if (!isdigit((unsigned char)*field) || *end != '\0' || errno != 0 || value > most)
        bench_fail("%s:%lu: expected a number up to %" PRIu64 ", not '%s'", profile.path,
                   profile.line, most, field);
    return value;
}

static struct location *location_of(const char *field)
{
    uint64_t id = number(field, profile.location_count);

    if (id == 0)
        bench_fail("%s:%lu: there is no location 0", profile.path, profile.line);
    return &profile.locations[id - 1];
}

static double in_units(double nanoseconds)
{
    return nanoseconds / profile.nanoseconds;
}

static bool is_shown(void)
{
    return profile.shows_all ||
           (profile.thread < COUNT(profile.shows) && profile.shows[profile.thread]);
}

static void print_event(const struct event *event, uint64_t previous, int depth)
{
    static const char *const verbs[] = {[UCS_PROFILE_TYPE_REQUEST_NEW] = "NEW ",
                                        [UCS_PROFILE_TYPE_REQUEST_EVENT] = "",
                                        [UCS_PROFILE_TYPE_REQUEST_FREE] = "FREE"};
    const struct location *place = event->end != NULL ? event->end->location : event->location;
    uint64_t type = event->location->type;
    int width =
        printf("%14.3f  %*s", in_units((double)event->time - (double)previous), 2 * depth, "");

    if (type == UCS_PROFILE_TYPE_SCOPE_BEGIN && event->end != NULL)
        width +=
            printf("%s %.3f {", place->name, in_units((double)(event->end->time - event->time)));
    else if (type == UCS_PROFILE_TYPE_SCOPE_BEGIN)
        width += printf("<unfinished> {");
    else if (type == UCS_PROFILE_TYPE_SCOPE_END)
        width += printf("} %s", place->name);
    else if (type == UCS_PROFILE_TYPE_SAMPLE)
        width += printf("%s", place->name);
    else
        width += printf("%s%s {0x%" PRIx64 "} %" PRIu64, verbs[type], place->name, event->param64,
                        event->param32);
    printf("%*s %s:%" PRIu64 " %s()\n", width < 64 ? 64 - width : 0, "", place->file, place->line,
           place->function);
}

/* A scope's name is at its end, and the log may have lost the beginnings of the first ones. */
static int match_scopes(void)
{
    struct event *open = NULL;
    int lost = 0;

    for (struct event *event = profile.events; event < profile.events + profile.event_count;
         event++) {
        if (event->location->type == UCS_PROFILE_TYPE_SCOPE_BEGIN) {
            event->outer = open;
            open = event;
        } else if (event->location->type == UCS_PROFILE_TYPE_SCOPE_END && open != NULL) {
            open->end = event;
            open = open->outer;
        } else if (event->location->type == UCS_PROFILE_TYPE_SCOPE_END) {
            lost++;
        }
    }
    return lost;
}

static void print_log(void)
{
    if (profile.event_count == 0)
        return;
    printf(
        "\nThread %" PRIu64 " (tid %" PRIu64 "): %zu events, after %" PRIu64 " that were dropped\n"
        "%14s  %s\n",
        profile.thread, profile.tid, profile.event_count, profile.dropped, "SINCE LAST", "EVENT");
    int depth = match_scopes();
    for (size_t i = 0; i < profile.event_count; i++) {
        const struct event *event = &profile.events[i];

        depth -= event->location->type == UCS_PROFILE_TYPE_SCOPE_END;
        print_event(event, profile.events[i - (i > 0)].time, depth);
        depth += event->location->type == UCS_PROFILE_TYPE_SCOPE_BEGIN;
    }
    profile.event_count = 0;
}

static int by_time(const void *a, const void *b)
{
    const struct location *first = a, *second = b;

    return first->time != second->time ? (first->time < second->time ? 1 : -1)
                                       : strcmp(first->name, second->name);
}

static void print_totals(void)
{
    bool has_heading = false;

    qsort(profile.locations, profile.location_count, sizeof(*profile.locations), by_time);
    for (size_t i = 0; i < profile.location_count; i++) {
        const struct location *place = &profile.locations[i];

        if (place->count == 0 || place->type == UCS_PROFILE_TYPE_SCOPE_BEGIN)
            continue;
        if (!has_heading)
            printf("\n%30s %13s %15s %12s  %s\n", "NAME", "AVG", "TOTAL", "COUNT", "FILE FUNCTION");
        has_heading = true;
        printf("%30s ", *place->name != '\0' ? place->name : "-");
        if (place->type == UCS_PROFILE_TYPE_SCOPE_END)
            printf("%13.3f %15.3f", in_units((double)place->time / (double)place->count),
                   in_units((double)place->time));
        else
            printf("%13s %15s", "n/a", "n/a");
        printf(" %12" PRIu64 "  %s:%" PRIu64 " %s()\n", place->count, place->file, place->line,
               place->function);
    }
}

static void read_location(char **fields)
{
    if (number(fields[1], SHRT_MAX) != profile.location_count + 1)
        bench_fail("%s:%lu: the locations are out of order", profile.path, profile.line);
    struct location *place = &profile.locations[profile.location_count++];
    place->type = number(fields[2], UCS_PROFILE_TYPE_LAST - 1);
    place->line = number(fields[3], INT_MAX);
    snprintf(place->file, sizeof(place->file), "%s", fields[4]);
    snprintf(place->function, sizeof(place->function), "%s", fields[5]);
    snprintf(place->name, sizeof(place->name), "%s", fields[6]);
}

static void read_event(char **fields)
{
    struct event event = {location_of(fields[1]), number(fields[2], UINT64_MAX),
                          .param32 = number(fields[3], UINT32_MAX),
                          .param64 = number(fields[4], UINT64_MAX)};

    if (profile.event_count == profile.event_room) {
        profile.event_room = 2 * profile.event_room + 1024;
        profile.events = reallocarray(profile.events, profile.event_room, sizeof(*profile.events));
    }
    if (profile.events == NULL)
        bench_fail("out of memory");
    profile.events[profile.event_count++] = event;
}

static void read_item(char **fields)
{
    if (strcmp(fields[0], "process") == 0) {
        printf("\n   command : %s\n   host    : %s\n   pid     : %s\n   units   : %s\n", fields[4],
               fields[3], fields[1], profile.unit);
    } else if (strcmp(fields[0], "location") == 0) {
        read_location(fields);
    } else if (strcmp(fields[0], "thread") == 0) {
        print_log();
        profile.thread++;
        profile.tid = number(fields[1], INT_MAX);
        profile.dropped = number(fields[4], UINT64_MAX);
    } else if (strcmp(fields[0], "total") == 0 && is_shown()) {
        location_of(fields[1])->count += number(fields[2], UINT64_MAX);
        location_of(fields[1])->time += number(fields[3], UINT64_MAX);
    } else if (strcmp(fields[0], "event") == 0 && is_shown()) {
        read_event(fields);
    }
}

static void read_file(FILE *file)
{
    char *fields[7], *line = NULL;
    size_t size = 0;
    bool is_whole = false;

    while (!is_whole && getline(&line, &size, file) > 0) {
        tool_split(line, fields, COUNT(fields));
        if (profile.line++ == 0 && strcmp(fields[0], SKIFF_PROFILE_MAGIC) != 0)
            bench_fail("%s is not a profile of Skiff's; UCX's have another format", profile.path);
        if (profile.line == 1 && number(fields[1], UINT64_MAX) != SKIFF_PROFILE_VERSION)
            bench_fail("%s has version %s of the format, and this reader knows %d", profile.path,
                       fields[1], SKIFF_PROFILE_VERSION);
        is_whole = strcmp(fields[0], "end") == 0;
        read_item(fields);
    }
    free(line);
    print_log();
    print_totals();
    if (!is_whole)
        bench_fail("%s is cut short", profile.path);
    for (size_t i = profile.thread + 1; i < COUNT(profile.shows); i++)
        if (profile.shows[i])
            bench_fail("there is no thread %zu: the file has %" PRIu64, i, profile.thread);
}

int main(int argc, char **argv)
{
    static const char *const units[] = {"sec", "msec", "usec", "nsec"};
    static const double nanoseconds[] = {1e9, 1e6, 1e3, 1};

    for (int option; (option = tool_option(argc, argv, "hrT:t:", NULL, usage)) != -1;) {
        if (option == 't') {
            profile.nanoseconds = nanoseconds[tool_choice("-t", optarg, units, COUNT(units))];
            profile.unit = optarg;
        } else if (option == 'T') {
            profile.shows_all = strcmp(optarg, "all") == 0;
            for (char *list = optarg; !profile.shows_all && list != NULL;)
                profile.shows[tool_number("a thread", strsep(&list, ","), 1,
                                          COUNT(profile.shows) - 1)] = true;
        }
    }
    if (optind != argc - 1)
        tool_refuse("name one profile file");
    profile.path = argv[optind];
    FILE *file = fopen(profile.path, "re");
    if (file == NULL)
        bench_fail("cannot read %s: %s", profile.path, strerror(errno));
    read_file(file);
    fclose(file);
    return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
