// The user's rows of the quirk table. docs/troubleshooting.md gives their format.
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/environment.h"
#include "base/error.h"
#include "base/file.h"
#include "base/numbers.h"
#include "device/quirks.h"

#define HEADING "redpoll quirks 1"
#define BLANKS " \t\r"

static const struct {
    const char *word;
    rp_quirk quirk;
} actions[] = {
    {"deny", RP_QUIRK_DENY},
    {"no-kernel-cache", RP_QUIRK_NO_KERNEL_CACHE},
    {"no-sub-buffers", RP_QUIRK_NO_SUB_BUFFERS},
    {"ignore-kernel-group-limit", RP_QUIRK_IGNORE_KERNEL_GROUP_LIMIT},
    {"compile-serially", RP_QUIRK_COMPILE_SERIALLY},
    {"avoid-shared-memory", RP_QUIRK_AVOID_SHARED_MEMORY},
};

static rp_status refuse(const char *expected, const char *text)
{
    return rp_fail(RP_ERROR_FORMAT, "expected %s, but got '%s'", expected, text);
}

static rp_status parse_feature(const char *text, uint32_t *features)
{
    for (uint32_t bit = 1; rp_feature_name((rp_feature)bit); bit <<= 1) {
        if (strcmp(text, rp_feature_name((rp_feature)bit)) == 0) {
            *features |= bit;
            return RP_OK;
        }
    }
    return refuse("a feature, such as float16", text);
}

static rp_status parse_version(const char *text, uint32_t *out_version)
{
    uint32_t parts[3] = {0};
    char *end = NULL;
    for (size_t i = 0; i < RP_COUNT_OF(parts) && (!end || *end == '.'); i++) {
        unsigned long part = strtoul(end ? end + 1 : text, &end, 10);
        parts[i] = (uint32_t)RP_MIN(part, 1023);
    }
    *out_version = RP_QUIRK_VERSION(parts[0], parts[1], parts[2]);
    return *end || !parts[0] ? refuse("a version, such as 1.1.87", text) : RP_OK;
}

static rp_status parse_setting(const char *key, const char *value, rp_quirk_row *row)
{
    if (strcmp(key, "api") == 0) {
        row->api = strcmp(value, "vulkan") == 0 ? RP_API_VULKAN : RP_API_OPENCL;
        bool is_known = row->api == RP_API_VULKAN || strcmp(value, "opencl") == 0;
        return is_known ? RP_OK : refuse("vulkan or opencl", value);
    }
    if (strcmp(key, "vendor") == 0) {
        char *end;
        row->vendor = (uint32_t)strtoul(value, &end, 0);
        return row->vendor && !*end ? RP_OK : refuse("a vendor's number, such as 0x13b5", value);
    }
    if (strcmp(key, "before") == 0)
        return parse_version(value, &row->before_version);
    if (strcmp(key, "lacking") == 0)
        return parse_feature(value, &row->lacking);
    if (strcmp(key, "disable") == 0)
        return parse_feature(value, &row->broken_features);
    if (strcmp(key, "name") == 0)
        row->text = value;
    else if (strcmp(key, "reason") == 0)
        row->reason = value;
    else if (strcmp(key, "source") == 0)
        row->source = value;
    else
        return refuse("api, vendor, name, before, lacking, disable, reason or source", key);
    return RP_OK;
}

static rp_status parse_word(char *word, rp_quirk_row *row)
{
    char *value = strchr(word, '=');
    if (value) {
        *value++ = '\0';
        return *value ? parse_setting(word, value, row) : refuse("a value after the =", word);
    }
    for (size_t i = 0; i < RP_COUNT_OF(actions); i++) {
        if (strcmp(word, actions[i].word) == 0) {
            row->quirks |= actions[i].quirk;
            return RP_OK;
        }
    }
    return refuse("KEY=VALUE, or an action such as deny", word);
}

// Cuts `line` into words where it lies, and drops their quotes.
static rp_status parse_row(char *line, rp_quirk_row *row)
{
    while (*(line += strspn(line, BLANKS))) {
        char *word = line, *end = line;
        bool is_quoted = false;
        for (; *line && (is_quoted || !strchr(BLANKS, *line)); line++) {
            if (*line == '"')
                is_quoted = !is_quoted;
            else
                *end++ = *line;
        }
        line += *line != '\0';
        *end = '\0';
        RP_TRY(is_quoted ? refuse("a closing quote", word) : parse_word(word, row));
    }
    return row->reason ? RP_OK : rp_fail(RP_ERROR_FORMAT, "the row lacks its reason=\"...\"");
}

static rp_status apply_lines(const rp_mapped_file *file, const char *path, rp_device_info *info,
                             uint32_t *quirks)
{
    bool has_heading = false;
    for (size_t start = 0, length, number = 1; start < file->size; start += length + 1, number++) {
        const char *text = (const char *)file->data + start;
        const char *end = memchr(text, '\n', file->size - start);
        length = end ? (size_t)(end - text) : file->size - start;

        char line[1024], place[PATH_MAX + 32];
        snprintf(line, sizeof line, "%.*s", (int)RP_MIN(length, sizeof line), text);
        snprintf(place, sizeof place, "%s:%zu", path, number);
        line[strcspn(line, "\r")] = '\0';
        char first = line[strspn(line, BLANKS)];
        if (!first || first == '#')
            continue;

        rp_quirk_row row = {.source = place};
        rp_status status;
        if (length >= sizeof line)
            status = rp_fail(RP_ERROR_FORMAT, "a line may have %zu bytes", sizeof line - 1);
        else if (has_heading)
            status = parse_row(line, &row);
        else
            status = strcmp(line, HEADING) == 0 ? RP_OK : refuse("'" HEADING "'", line);
        if (status != RP_OK)
            return rp_fail_within(status, "%s", place);
        if (has_heading)
            rp_quirk_row_apply(&row, info, quirks);
        has_heading = true;
    }
    return RP_OK;
}

static rp_status apply_file(const char *path, rp_device_info *info, uint32_t *quirks)
{
    rp_mapped_file file;
    RP_TRY(rp_file_map(path, &file));
    rp_status status = apply_lines(&file, path, info, quirks);
    rp_file_unmap(&file);
    return status;
}

static rp_status apply_if_present(const char *root, const char *below, rp_device_info *info,
                                  uint32_t *quirks)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s%s/redpoll/quirks.txt", root, below);
    return access(path, F_OK) == 0 ? apply_file(path, info, quirks) : RP_OK;
}

rp_status rp_quirk_files_apply(rp_device_info *info, uint32_t *quirks)
{
    const char *named = rp_environment("REDPOLL_QUIRKS");
    if (named) {
        rp_status status = *named ? apply_file(named, info, quirks) : RP_OK;
        return status == RP_OK ? RP_OK : rp_fail_within(status, "REDPOLL_QUIRKS");
    }
    RP_TRY(apply_if_present("/etc", "", info, quirks));
    const char *settings = rp_environment("XDG_CONFIG_HOME"), *home = rp_environment("HOME");
    if (settings && *settings == '/')
        return apply_if_present(settings, "", info, quirks);
    return home ? apply_if_present(home, "/.config", info, quirks) : RP_OK;
}
