// Saves that are killed, or that race, on file systems with and without nameless files.
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/os/draft.h"
#include "support/testing.h"

static bool needs_names;
static char folder[32], path[64];

// This takes the place of the C library's. With /proc hidden, a draft must have a name throughout.
int access(const char *name, int type)
{
    if (!needs_names || strncmp(name, "/proc/", 6) != 0)
        return faccessat(AT_FDCWD, name, type, 0);
    errno = ENOENT;
    return -1;
}

static int make_folder(void **state)
{
    needs_names = *state != NULL;
    snprintf(folder, sizeof folder, "/tmp/redpoll-drafts-XXXXXX");
    assert_non_null(mkdtemp(folder));
    snprintf(path, sizeof path, "%s/file", folder);
    assert_ok(rp_file_replace(path, "old", 3));
    return 0;
}

// Fails if anything but the one file is left.
static int remove_folder(void **state)
{
    (void)state;
    return unlink(path) || rmdir(folder);
}

static int count_files(void)
{
    DIR *listing = opendir(folder);
    int count = 0;
    for (const struct dirent *file; listing && (file = readdir(listing));)
        count += *file->d_name != '.';
    if (listing)
        closedir(listing);
    return count;
}

static bool has_nameless_drafts(void)
{
    int file = needs_names ? -1 : open(folder, O_TMPFILE | O_WRONLY, 0600);
    return file >= 0 && close(file) == 0;
}

static void check_contents(const char *expected)
{
    rp_file_contents file;
    assert_ok(rp_file_read(path, &file));
    assert_int_equal(file.size, strlen(expected));
    assert_memory_equal(file.data, expected, file.size);
    rp_file_free(&file);
}

static int status_of(pid_t child)
{
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    return status;
}

static void a_killed_save_leaves_nothing_for_good(void **state)
{
    (void)state;
    for (int i = 0; i < 3; i++) {
        pid_t child = fork();
        if (child == 0) {
            signal(SIGXFSZ, SIG_DFL);
            setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
            setrlimit(RLIMIT_FSIZE, &(struct rlimit){4, 4});
            _exit(rp_file_replace(path, "too long", 8));
        }
        assert_int_equal(WTERMSIG(status_of(child)), SIGXFSZ);
        check_contents("old");
        assert_int_equal(count_files(), has_nameless_drafts() ? 1 : 2);
    }
    assert_ok(rp_file_replace(path, "new", 3));
    check_contents("new");
}

static void a_draft_in_use_is_left_alone(void **state)
{
    (void)state;
    assert_int_equal(chmod(path, 0640), 0);
    rp_draft draft;
    assert_true(rp_draft_open(path, &draft));
    assert_int_equal(write(draft.descriptor, "slow", 4), 4);
    assert_ok(rp_file_replace(path, "quick", 5));
    check_contents("quick");
    assert_true(rp_draft_commit(&draft));
    check_contents("slow");

    struct stat info;
    assert_int_equal(stat(path, &info), 0);
    assert_int_equal(info.st_mode & 0777, 0640);
}

static void racing_saves_all_succeed(void **state)
{
    (void)state;
    pid_t children[6];
    for (size_t i = 0; i < 6; i++) {
        if ((children[i] = fork()) != 0)
            continue;
        rp_status status = RP_OK;
        for (int round = 0; round < 20 && status == RP_OK; round++)
            status = rp_file_replace(path, "whole", 5);
        _exit(status);
    }
    for (size_t i = 0; i < 6; i++)
        assert_int_equal(status_of(children[i]), 0);
    check_contents("whole");
}

int main(void)
{
#define TEST(name, state) \
    cmocka_unit_test_prestate_setup_teardown(name, make_folder, remove_folder, state)
    const struct CMUnitTest tests[] = {
        TEST(a_killed_save_leaves_nothing_for_good, NULL),
        TEST(a_killed_save_leaves_nothing_for_good, "named"),
        TEST(a_draft_in_use_is_left_alone, NULL),
        TEST(a_draft_in_use_is_left_alone, "named"),
        TEST(racing_saves_all_succeed, NULL),
        TEST(racing_saves_all_succeed, "named"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
