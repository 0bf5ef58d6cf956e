// A list of items in the order in which they were last used. Each item starts with its link.
#ifndef RP_BASE_CONTAINERS_RECENCY_H
#define RP_BASE_CONTAINERS_RECENCY_H

#include <stddef.h>

typedef struct rp_recency_link {
    struct rp_recency_link *older, *newer;
} rp_recency_link;

// A zeroed struct is an empty list.
typedef struct rp_recency {
    rp_recency_link *oldest, *newest;
} rp_recency;

static inline void rp_recency_add(rp_recency *list, rp_recency_link *link)
{
    *link = (rp_recency_link){list->newest, NULL};
    *(list->newest ? &list->newest->newer : &list->oldest) = link;
    list->newest = link;
}

static inline void rp_recency_remove(rp_recency *list, const rp_recency_link *link)
{
    *(link == list->oldest ? &list->oldest : &link->older->newer) = link->newer;
    *(link == list->newest ? &list->newest : &link->newer->older) = link->older;
}

#endif
