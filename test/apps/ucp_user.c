/* Implements ucp_user.h. */
#include "ucp_user.h"
#include "peer.h"

#include <stdlib.h>
#include <string.h>
#include <uct/api/uct.h>

static void list_components(FILE *listing)
{
    uct_component_h *components;
    unsigned count;

    CHECK_OK(uct_query_components(&components, &count));
    for (unsigned i = 0; i < count; i++) {
        uct_component_attr_t attr = {.field_mask = UCT_COMPONENT_ATTR_FIELD_NAME};

        CHECK_OK(uct_component_query(components[i], &attr));
        fprintf(listing, "component %s\n", attr.name);
    }
    uct_release_component_list(components);
}

static void list_transports(FILE *listing, ucp_context_h context)
{
    char *text;
    size_t size;
    FILE *stream = open_memstream(&text, &size);

    CHECK(stream != NULL);
    ucp_context_print_info(context, stream);
    fclose(stream);
    for (char *rest = text; rest != NULL;) {
        const char *line = strsep(&rest, "\n");
        if (strstr(line, " resource ") != NULL)
            fprintf(listing, "transport%s\n", strrchr(line, ' '));
    }
    free(text);
}

void use_ucp(FILE *listing)
{
    ucp_context_h context = test_context_new(UCP_FEATURE_TAG, NULL);
    ucp_worker_h worker = test_worker_new(context, UCS_THREAD_MODE_SINGLE);

    list_components(listing);
    list_transports(listing, context);
    test_move_message(worker, 100000);
    ucp_worker_destroy(worker);
    ucp_cleanup(context);
}

#ifdef UCP_USER_PROGRAM
int main(void)
{
    use_ucp(stdout);
    return 0;
}
#endif
