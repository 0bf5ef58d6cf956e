#include "job/series.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "support/console.h"

#define PLACE "{}"

static const char *const group_names[GROUP_COUNT] = {
    [GROUP_PICTURES] = "PNG, JPEG or BMP pictures",
    [GROUP_TENSORS] = "tensor files",
    [GROUP_NETPBM] = "PGM or PPM pictures",
    [GROUP_SOUNDS] = "WAV files",
    [GROUP_ARCHIVES] = ".npz files",
    [GROUP_BINARIES] = ".bin files",
};

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

static void add_folder(word_list *files, const char *folder)
{
    struct dirent **entries;
    int count = scandir(folder, &entries, is_visible, versionsort);
    if (count < 0)
        fail("cannot read the folder '%s': %s", folder, strerror(errno));
    const char *slash = folder[strlen(folder) - 1] == '/' ? "" : "/";
    word_list groups[GROUP_COUNT] = {0};
    for (int i = 0; i < count; i++) {
        const char *path = format("%s%s%s", folder, slash, entries[i]->d_name);
        if (find_format(path) && !is_folder(path))
            add_word(&groups[find_format(path)->group], path);
        free(entries[i]);
    }
    free(entries);

    const word_list *taken = groups;
    while (!taken->count && taken + 1 < groups + GROUP_COUNT)
        taken++;
    if (!taken->count)
        fail("the folder '%s' has no file that ends in one of %s", folder, known_extensions());
    if (taken->count < (size_t)count)
        note("passing over %zu of the %d entries of '%s', which are not %s",
             (size_t)count - taken->count, count, folder, group_names[taken - groups]);
    for (size_t i = 0; i < taken->count; i++)
        add_word(files, taken->words[i]);
}

word_list list_files(const word_list *paths)
{
    word_list files = {0};
    for (size_t i = 0; i < paths->count; i++) {
        if (is_folder(paths->words[i]))
            add_folder(&files, paths->words[i]);
        else
            add_word(&files, paths->words[i]);
    }
    return files;
}

bool is_pattern(const char *path)
{
    return strstr(path, PLACE) != NULL;
}

const char *fill_pattern(const char *pattern, const char *source)
{
    const char *place = strstr(pattern, PLACE);
    if (!place)
        return pattern;
    const char *slash = strrchr(source, '/'), *name = slash ? slash + 1 : source;
    int length = (int)(find_extension(name) - name);
    return format("%.*s%.*s%s", (int)(place - pattern), pattern, length, name,
                  fill_pattern(place + strlen(PLACE), source));
}
