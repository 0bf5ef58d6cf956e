// A draft is a new file that takes the place of a path only once it is complete, so that readers
// see the old file or the new one, whole. The tool shares this code with the library.
#ifndef RP_BASE_OS_DRAFT_H
#define RP_BASE_OS_DRAFT_H

#include <limits.h>
#include <stdbool.h>

typedef struct rp_draft {
    int descriptor; // The caller writes to this.
    const char *path;
    char name[PATH_MAX]; // The draft's own path. It is empty while the draft has none.
} rp_draft;

// Both return false, with errno set, if they fail. `path` must outlive the draft. Committing gives
// the new file the old one's permissions, and ends the draft even if it fails.
bool rp_draft_open(const char *path, rp_draft *out_draft);
bool rp_draft_commit(rp_draft *draft);

// Ends a draft and leaves its path as it was. It keeps errno.
void rp_draft_discard(rp_draft *draft);

#endif
