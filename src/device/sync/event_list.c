// Lists of events, and freeing an event that nothing refers to any more.
#include "base/memory.h"
#include "device/sync/event.h"

void rp_event_list_push(rp_event_list *list, rp_event *event)
{
    event->next = NULL;
    *(list->count++ ? &list->last->next : &list->first) = event;
    list->last = event;
}

rp_event *rp_event_list_pop(rp_event_list *list)
{
    rp_event *event = list->first;
    if (event) {
        list->first = event->next;
        list->count--;
    }
    return event;
}

void rp_event_free(rp_event *event)
{
    rp_free(event->arrays.edges);
    rp_free(event->arrays.claims);
    rp_free(event->arrays.parameters);
    rp_free(event);
}
