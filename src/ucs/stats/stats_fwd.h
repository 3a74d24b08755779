/* Statistics types that other structures mention. Skiff keeps no statistics tree. */
#ifndef UCS_STATS_FWD_H
#define UCS_STATS_FWD_H

typedef struct ucs_stats_node ucs_stats_node_t;

typedef enum {
    UCS_STATS_FULL,
    UCS_STATS_FULL_AGG,
    UCS_STATS_SUMMARY,
    UCS_STATS_LAST
} ucs_stats_formats_t;

#endif
