// Reading the user's quirks files, which add rules to the built-in ones. docs/troubleshooting.md
// gives their format.
#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/file.h"
#include "base/numbers.h"
#include "base/os/environment.h"
#include "device/quirks/quirks.h"

#define HEADING "redpoll quirks 1"
#define BLANKS " \t"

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
    {"no-unrolling", RP_QUIRK_NO_UNROLLING},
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

// Reads a decimal number, or a hexadecimal one after 0x, and moves `*text` past it.
static bool read_number(const char **text, uint32_t most, uint32_t *out_number)
{
    if (!isdigit((unsigned char)**text))
        return false;
    char *end;
    unsigned long long number = strtoull(*text, &end, strncmp(*text, "0x", 2) == 0 ? 16 : 10);
    *text = end;
    *out_number = (uint32_t)number;
    return number <= most;
}

static rp_status parse_version(const char *text, uint32_t *out_version)
{
    // These are the largest parts that RP_QUIRK_VERSION has room for.
    static const uint32_t most[] = {1023, 1023, 4095};
    uint32_t parts[3] = {0};
    const char *rest = text;
    bool is_good = read_number(&rest, most[0], &parts[0]) && parts[0];
    for (size_t i = 1; is_good && *rest; i++)
        is_good =
            i < RP_COUNT_OF(parts) && *rest++ == '.' && read_number(&rest, most[i], &parts[i]);
    *out_version = RP_QUIRK_VERSION(parts[0], parts[1], parts[2]);
    return is_good ? RP_OK : refuse("a version, such as 1.1.87", text);
}

static rp_status parse_vendor(const char *text, uint32_t *out_vendor)
{
    const char *rest = text;
    bool is_good = read_number(&rest, UINT32_MAX, out_vendor) && *out_vendor && !*rest;
    return is_good ? RP_OK : refuse("a vendor's number, such as 0x13b5", text);
}

static rp_status parse_api(const char *text, rp_api *out_api)
{
    for (*out_api = RP_API_VULKAN; rp_api_name(*out_api); ++*out_api) {
        if (strcmp(text, rp_api_name(*out_api)) == 0)
            return RP_OK;
    }
    return refuse("vulkan or opencl", text);
}

typedef enum key {
    API,
    VENDOR,
    NAME,
    BEFORE,
    REASON,
    SOURCE,
    LACKING, // This and the next may be given several times.
    DISABLE,
    KEY_COUNT
} key;

// `given` has a bit for each key that the rule has had.
static rp_status parse_setting(const char *name, const char *value, rp_quirk_rule *rule,
                               unsigned *given)
{
    static const char *const names[] = {"api",    "vendor", "name",    "before",
                                        "reason", "source", "lacking", "disable"};
    key k = API;
    while (k < KEY_COUNT && strcmp(name, names[k]) != 0)
        k++;
    if (k < LACKING && *given >> k & 1)
        return rp_fail(RP_ERROR_FORMAT, "a rule may have %s= only once", name);
    *given |= 1U << k;

    switch (k) {
    case API: return parse_api(value, &rule->api);
    case VENDOR: return parse_vendor(value, &rule->vendor);
    case NAME: rule->text = value; return RP_OK;
    case BEFORE: return parse_version(value, &rule->before_version);
    case REASON: rule->reason = value; return RP_OK;
    case SOURCE: rule->source = value; return RP_OK;
    case LACKING: return parse_feature(value, &rule->lacking);
    case DISABLE: return parse_feature(value, &rule->broken_features);
    default: return refuse("api, vendor, name, before, lacking, disable, reason or source", name);
    }
}

static rp_status parse_word(char *word, rp_quirk_rule *rule, unsigned *given)
{
    char *value = strchr(word, '=');
    if (value) {
        *value++ = '\0';
        return *value ? parse_setting(word, value, rule, given)
                      : refuse("a value after the =", word);
    }
    for (size_t i = 0; i < RP_COUNT_OF(actions); i++) {
        if (strcmp(word, actions[i].word) == 0) {
            rule->quirks |= actions[i].quirk;
            return RP_OK;
        }
    }
    return refuse("KEY=VALUE, or an action such as deny", word);
}

// Splits `line` into words in place, and drops their quotes.
static rp_status parse_rule(char *line, rp_quirk_rule *rule)
{
    unsigned given = 0;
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
        RP_TRY(is_quoted ? refuse("a closing quote", word) : parse_word(word, rule, &given));
    }
    return rule->reason ? RP_OK : rp_fail(RP_ERROR_FORMAT, "the row lacks its reason=\"...\"");
}

// A file on its way to being applied to one device.
typedef struct reader {
    rp_device_info *info;
    uint32_t *quirks;
    bool has_heading;
    char place[PATH_MAX + 32]; // The file and the line.
} reader;

static rp_status apply_line(reader *r, const char *text, size_t length)
{
    char line[1024];
    length -= length && text[length - 1] == '\r';
    snprintf(line, sizeof line, "%.*s", (int)RP_MIN(length, sizeof line), text);
    char first = line[strspn(line, BLANKS)];
    if (first == '#')
        return RP_OK;
    if (length >= sizeof line)
        return rp_fail(RP_ERROR_FORMAT, "a line may have %zu bytes", sizeof line - 1);
    if (strcspn(line, "\r") < length)
        return rp_fail(RP_ERROR_FORMAT, "expected plain text, but got a control character");
    if (!first)
        return RP_OK;
    if (!r->has_heading) {
        r->has_heading = true;
        return strcmp(line, HEADING) == 0 ? RP_OK : refuse("'" HEADING "'", line);
    }
    rp_quirk_rule rule = {.source = r->place};
    RP_TRY(parse_rule(line, &rule));
    rp_quirk_rule_apply(&rule, r->info, r->quirks);
    return RP_OK;
}

static rp_status apply_lines(reader *r, const rp_file_contents *file, const char *path)
{
    for (size_t start = 0, length, number = 1; start < file->size; start += length + 1, number++) {
        const char *text = (const char *)file->data + start;
        const char *end = memchr(text, '\n', file->size - start);
        length = end ? (size_t)(end - text) : file->size - start;
        snprintf(r->place, sizeof r->place, "%s:%zu", path, number);
        rp_status status = apply_line(r, text, length);
        if (status != RP_OK)
            return rp_fail_within(status, "%s", r->place);
    }
    return RP_OK;
}

static rp_status apply_file(const char *path, rp_device_info *info, uint32_t *quirks)
{
    rp_file_contents file;
    RP_TRY(rp_file_read(path, &file));
    rp_status status = apply_lines(&(reader){info, quirks}, &file, path);
    rp_file_free(&file);
    return status;
}

static rp_status apply_if_present(const char *root, const char *below, rp_device_info *info,
                                  uint32_t *quirks)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s%s/redpoll/quirks.txt", root, below);
    return rp_path_exists(path) ? apply_file(path, info, quirks) : RP_OK;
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
