// A process may be killed at any moment, and must leave no draft behind for good. So a draft has no
// name until just before its rename. Some file systems, such as FAT and NFS, need a name from the
// start. Either way the writer holds a lock on its draft, which dies with the process, and the next
// draft for that path removes those that nobody holds.
#include "base/os/draft.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    // Drafts of one path take the lowest free number, and this many are always looked for.
    USUAL_NUMBERS = 4,
    LINK_SIZE = 32,
};

static bool spell_name(const char *path, unsigned number, char out_name[PATH_MAX])
{
    if (snprintf(out_name, PATH_MAX, "%s.redpoll-%u.tmp", path, number) < PATH_MAX)
        return true;
    errno = ENAMETOOLONG;
    return false;
}

static bool has_name(int descriptor, const char *name)
{
    struct stat opened, named;
    return fstat(descriptor, &opened) == 0 && lstat(name, &named) == 0 &&
           opened.st_dev == named.st_dev && opened.st_ino == named.st_ino;
}

static void remove_abandoned(const char *path)
{
    char name[PATH_MAX];
    for (unsigned number = 0; spell_name(path, number, name); number++) {
        int old = open(name, O_WRONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
        if (old < 0 && number >= USUAL_NUMBERS)
            return;
        if (old < 0)
            continue;
        if (flock(old, LOCK_EX | LOCK_NB) == 0 && has_name(old, name))
            unlink(name);
        close(old);
    }
}

// The path through which a file with no name can be given one.
static const char *spell_link(int descriptor, char out_link[LINK_SIZE])
{
    snprintf(out_link, LINK_SIZE, "/proc/self/fd/%d", descriptor);
    return out_link;
}

static bool create_nameless(rp_draft *draft, mode_t mode)
{
    const char *slash = strrchr(draft->path, '/');
    char folder[PATH_MAX], link[LINK_SIZE];
    snprintf(folder, sizeof folder, "%.*s.", slash ? (int)(slash + 1 - draft->path) : 0,
             draft->path);
    int descriptor = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
    if (descriptor < 0)
        return false;
    if (access(spell_link(descriptor, link), F_OK) != 0) {
        close(descriptor);
        return false;
    }
    flock(descriptor, LOCK_EX | LOCK_NB);
    draft->descriptor = descriptor;
    return true;
}

// Creates the draft's file under its name, and fails with EEXIST if another writer has that name.
static bool create_named(rp_draft *draft, mode_t mode)
{
    int descriptor = open(draft->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (descriptor < 0)
        return false;
    // Until the file is locked, another writer may take it for abandoned.
    if ((flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) ||
        !has_name(descriptor, draft->name)) {
        close(descriptor);
        errno = EEXIST;
        return false;
    }
    draft->descriptor = descriptor;
    return true;
}

// Gives the draft the first free name. If it has no file yet, that is created with `mode`.
static bool take_name(rp_draft *draft, mode_t mode)
{
    char link[LINK_SIZE];
    for (unsigned number = 0; spell_name(draft->path, number, draft->name); number++) {
        if (draft->descriptor < 0 ? create_named(draft, mode)
                                  : linkat(AT_FDCWD, spell_link(draft->descriptor, link), AT_FDCWD,
                                           draft->name, AT_SYMLINK_FOLLOW) == 0)
            return true;
        if (errno != EEXIST)
            break;
    }
    *draft->name = '\0';
    return false;
}

bool rp_draft_open(const char *path, rp_draft *out_draft)
{
    *out_draft = (rp_draft){-1, path};
    remove_abandoned(path);
    mode_t mode = access(path, F_OK) == 0 ? 0600 : 0666; // The old file may be private.
    return create_nameless(out_draft, mode) || take_name(out_draft, mode);
}

bool rp_draft_commit(rp_draft *draft)
{
    struct stat old;
    bool is_ready = fsync(draft->descriptor) == 0 && (*draft->name || take_name(draft, 0));
    if (is_ready && stat(draft->path, &old) == 0)
        fchmod(draft->descriptor, old.st_mode & (S_IRWXU | S_IRWXG | S_IRWXO));
    bool is_in_place = is_ready && rename(draft->name, draft->path) == 0;
    if (is_in_place)
        *draft->name = '\0';
    rp_draft_discard(draft);
    return is_in_place;
}

void rp_draft_discard(rp_draft *draft)
{
    int error = errno;
    if (*draft->name)
        unlink(draft->name);
    close(draft->descriptor);
    errno = error;
}
