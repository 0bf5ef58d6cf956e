// Short lists of names with values: settings, sizes of dimensions, and bindings.
#include <stdlib.h>
#include <string.h>

#include "objects.h"

const ort_entry *ort_entry_find(const ort_entry *list, const char *name)
{
    while (list && !(name && strcmp(list->name, name) == 0))
        list = list->next;
    return list;
}

size_t ort_entry_count(const ort_entry *list)
{
    size_t count = 0;
    for (; list; list = list->next)
        count++;
    return count;
}

static void free_entry(ort_entry *entry)
{
    ort_ReleaseValue(entry->value);
    free(entry->text);
    free(entry->name);
    free(entry);
}

OrtStatus *ort_entry_set(ort_entry **list, const char *name, const char *text, int64_t size,
                         OrtValue *value)
{
    if (!name || !*name)
        return ort_fail(ORT_INVALID_ARGUMENT, "expected a name, but got an empty one");
    ort_entry *entry = calloc(1, sizeof *entry);
    if (!entry)
        return ort_fail_memory();
    *entry =
        (ort_entry){NULL, strdup(name), text ? strdup(text) : NULL, size, ort_value_retain(value)};
    if (!entry->name || (text && !entry->text)) {
        free_entry(entry);
        return ort_fail_memory();
    }

    while (*list && strcmp((*list)->name, name) != 0)
        list = &(*list)->next;
    if (*list) {
        entry->next = (*list)->next;
        free_entry(*list);
    }
    *list = entry;
    return NULL;
}

OrtStatus *ort_entries_copy(const ort_entry *list, ort_entry **out)
{
    for (; list; list = list->next)
        ORT_TRY(ort_entry_set(out, list->name, list->text, list->size, list->value));
    return NULL;
}

void ort_entries_free(ort_entry **list)
{
    for (ort_entry *entry; (entry = *list);) {
        *list = entry->next;
        free_entry(entry);
    }
}
