/* The profiling macros record the right counts and nesting, in the documented format. */
#include "ucs_test.h"

#include <ucs/profile/profile_on.h>

#include <pthread.h>

#define ACCUM UCS_BIT(UCS_PROFILE_MODE_ACCUM)
#define LOG   UCS_BIT(UCS_PROFILE_MODE_LOG)

enum {
    MAX_LOCATIONS = 32,
    EVENT_SIZE = 24
};

/* A profile, reduced to what does not vary from run to run. */
static struct {
    char names[MAX_LOCATIONS][32]; /* "(" where a scope begins */
    unsigned long counts[MAX_LOCATIONS], times[MAX_LOCATIONS];
    unsigned threads;
    unsigned long dropped;
    char events[256];
} profile;

static int twice(int number)
{
    return 2 * number;
}

UCS_PROFILE_FUNC(int, work, (number), int number)
{
    UCS_PROFILE_CODE("block", {
        UCS_PROFILE_SAMPLE("a\tsample");
        number = UCS_PROFILE_CALL(twice, number);
    });
    return number + 1;
}

UCS_PROFILE_FUNC_VOID(descend, (depth), int depth)
{
    if (depth > 1) {
        descend(depth - 1);
    }
}

static void start(unsigned mode, size_t log_size)
{
    assert_int_equal(ucs_profile_init(mode, "profile", log_size, &ucs_profile_default_ctx), UCS_OK);
}

static void read_item(const char *line)
{
    unsigned long count, time;
    unsigned id, type;
    char name[32] = "(";

    if (sscanf(line, "location %u %u %*u ucs_profile.c %*s%*1[\t]%31[^\n]", &id, &type, name) >=
        2) {
        assert_int_equal(type == UCS_PROFILE_TYPE_SCOPE_BEGIN, name[0] == '(');
        memcpy(profile.names[id % MAX_LOCATIONS], name, sizeof(name));
    } else if (sscanf(line, "thread %*u %*u %*u %lu", &profile.dropped) == 1) {
        profile.threads++;
    } else if (sscanf(line, "total %u %lu %lu", &id, &count, &time) == 3) {
        profile.counts[id % MAX_LOCATIONS] += count;
        profile.times[id % MAX_LOCATIONS] += time;
    } else if (sscanf(line, "event %u", &id) == 1) {
        size_t used = strlen(profile.events);

        snprintf(profile.events + used, sizeof(profile.events) - used, "%s|",
                 profile.names[id % MAX_LOCATIONS]);
    }
}

static void finish(void)
{
    ucs_profile_cleanup(ucs_profile_default_ctx);
    memset(&profile, 0, sizeof(profile));

    const char *text = read_text("profile");
    assert_contains(text, "skiff-profile\t1\nprocess\t");
    assert_contains(text, "\nend\n");
    for (; *text; text += strcspn(text, "\n") + 1) {
        read_item(text);
    }
}

static unsigned id_of(const char *name)
{
    for (unsigned id = 0; id < MAX_LOCATIONS; id++) {
        if (strcmp(profile.names[id], name) == 0) {
            return id;
        }
    }
    fail_msg("no location is named %s", name);
    return 0;
}

static void the_log_keeps_order_and_nesting(void **state UCS_V_UNUSED)
{
    start(LOG, 4096);
    assert_int_equal(work(20), 41);
    UCS_PROFILE_REQUEST_NEW(77, "request", 5);
    finish();
    assert_string_equal(profile.events, "(|(|a sample|(|twice|block|work|request|");
    assert_contains(read_text("profile"), "\t5\t77\nend");
    assert_int_equal(profile.counts[id_of("work")], 0);
}

static void a_full_log_keeps_the_newest_events(void **state UCS_V_UNUSED)
{
    start(LOG, 3 * EVENT_SIZE);
    work(1);
    finish();
    assert_string_equal(profile.events, "twice|block|work|");
    assert_int_equal(profile.dropped, 4);
}

static void *work_often(void *arg)
{
    descend(UCS_PROFILE_STACK_MAX + 6);
    for (int i = 0; i < 1000; i++) {
        work(i);
    }
    return arg;
}

static void totals_cover_threads_that_have_ended(void **state UCS_V_UNUSED)
{
    pthread_t thread;

    start(ACCUM, 0);
    assert_int_equal(pthread_create(&thread, NULL, work_often, NULL), 0);
    ucs_profile_dump(ucs_profile_default_ctx);
    work_often(NULL);
    pthread_join(thread, NULL);
    finish();
    assert_int_equal(profile.threads, 2);
    assert_int_equal(profile.counts[id_of("a sample")], 2000);
    assert_int_equal(profile.counts[id_of("descend")], 2 * (UCS_PROFILE_STACK_MAX + 6));
    /* An inner scope lies within the outer one. */
    assert_in_range(profile.times[id_of("twice")], 0, profile.times[id_of("block")]);
    assert_in_range(profile.times[id_of("block")], 1, profile.times[id_of("work")]);
    assert_string_equal(profile.events, "");
}

static void unusable_settings_are_refused(void **state UCS_V_UNUSED)
{
    ucs_profile_context_t *context;

    assert_int_equal(ucs_profile_init(LOG, "profile", SIZE_MAX, &context), UCS_ERR_INVALID_PARAM);
    assert_logged("PROFILE_LOG_SIZE");
    assert_int_equal(ucs_profile_init(ACCUM, "", 0, &context), UCS_ERR_INVALID_PARAM);
    assert_logged("PROFILE_FILE");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_log_keeps_order_and_nesting),
        cmocka_unit_test(a_full_log_keeps_the_newest_events),
        cmocka_unit_test(totals_cover_threads_that_have_ended),
        LOGGED_TEST(unusable_settings_are_refused),
    };

    ucs_profile_cleanup(ucs_profile_default_ctx);
    return cmocka_run_group_tests(tests, enter_own_folder, NULL);
}
