/* Opening and closing libuct leaves libucs's list of option tables sound, and printable. */
#include "loading.h"

#include <stdlib.h>
#include <string.h>
#include <ucs/config/parser.h>

#define MAX_TABLES 256

typedef struct {
    size_t tables;
    char *text;
} listing_t;

static bool is_in_loaded_library(const void *address)
{
    Dl_info info;

    return dladdr(address, &info) != 0;
}

/* Each link is checked before it is followed. */
static size_t count_sound_tables(ucs_list_link_t *head)
{
    const ucs_config_global_list_entry_t *seen[MAX_TABLES];
    size_t count = 0;

    for (ucs_list_link_t *link = head; link->next != head; link = link->next) {
        if (!is_in_loaded_library(link->next))
            FAIL("table %zu, at %p, belongs to no loaded library", count, (void *)link->next);
        const ucs_config_global_list_entry_t *entry =
            ucs_container_of(link->next, ucs_config_global_list_entry_t, list);
        CHECK(entry->list.prev == link && count < MAX_TABLES);
        CHECK(is_in_loaded_library(entry->name));
        CHECK(entry->table == NULL || is_in_loaded_library(entry->table));
        for (size_t i = 0; entry->table != NULL && i < count; i++)
            if (strcmp(seen[i]->name, entry->name) == 0 && seen[i]->table == entry->table)
                FAIL("the table '%s' is listed twice", entry->name);
        seen[count++] = entry;
    }
    return count;
}

static void expect_distinct_settings(const char *text)
{
    for (const char *line = strstr(text, "\nUCX_"); line != NULL;
         line = strstr(line + 1, "\nUCX_")) {
        char name[256];

        snprintf(name, sizeof(name), "%.*s=", (int)strcspn(line, "="), line);
        if (strstr(line + 1, name) != NULL)
            FAIL("%s is printed twice", name + 1);
    }
}

static listing_t list_options(void *libucs, const char *moment)
{
    ucs_list_link_t *head = find_symbol(libucs, "ucs_config_global_list");
    ucs_config_print_flags_t flags = UCS_CONFIG_PRINT_CONFIG | UCS_CONFIG_PRINT_HEADER;
    listing_t listing;
    size_t size;

    test_trying("the list %s", moment);
    listing.tables = count_sound_tables(head);
    FILE *stream = open_memstream(&listing.text, &size);
    CHECK(stream != NULL);
#if HAVE_UCS_PRINT_FILTER
    FIND(libucs, ucs_config_parser_print_all_opts)(stream, "UCX_", flags, head, NULL);
#else
    FIND(libucs, ucs_config_parser_print_all_opts)(stream, "UCX_", flags, head);
#endif
    fclose(stream);
    CHECK_CONTAINS("\nUCX_LOG_LEVEL=", listing.text);
    expect_distinct_settings(listing.text);
    printf("%zu tables %s\n", listing.tables, moment);
    return listing;
}

static void expect_same(listing_t first, listing_t second)
{
    CHECK_EQ(first.tables, second.tables);
    if (strcmp(first.text, second.text) != 0)
        FAIL("expected the options of the first cycle:\n%s\nactual:\n%s", first.text, second.text);
    free(first.text);
    free(second.text);
}

int main(void)
{
    void *libucs = open_library("libucs");
    listing_t alone = list_options(libucs, "with libucs alone");
    listing_t opened[2];
    listing_t closed[2];

    for (int cycle = 0; cycle < 2; cycle++) {
        void *libuct = open_library("libuct");

        opened[cycle] = list_options(libucs, "with libuct open");
        CHECK(opened[cycle].tables > alone.tables);
        CHECK_EQ(0, dlclose(libuct));
        closed[cycle] = list_options(libucs, "after closing libuct");
    }
    test_trying("comparing the two cycles");
    expect_same(opened[0], opened[1]);
    expect_same(closed[0], closed[1]);
    free(alone.text);
    return TEST_PASSED;
}
