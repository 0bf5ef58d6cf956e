// Which of a model's inputs or outputs a word of the command line is for.
#include <string.h>
#include <unistd.h>

#include "job/job.h"
#include "support/console.h"
#include "support/text.h"

typedef struct port_list {
    const char *kind;
    word_list names;
    word_list aliases; // Each is the name again if the port has no other.
} port_list;

static port_list list_ports(const rp_model *model, port_getter *get)
{
    port_list ports = {.kind = get == rp_model_get_input ? "input" : "output"};
    for (const rp_port *port; (port = get(model, ports.names.count));) {
        add_word(&ports.names, port->name);
        add_word(&ports.aliases, port->alias ? port->alias : port->name);
    }
    return ports;
}

static const char *all_names(const port_list *ports)
{
    word_list quoted = {0};
    for (size_t i = 0; i < ports->names.count; i++)
        add_word(&quoted, format("'%s'", ports->names.words[i]));
    return quoted.count ? enumerate(&quoted) : "none";
}

static const char *nearest_name(const port_list *ports, const char *typed)
{
    const char *best = NULL;
    for (size_t i = 0; i < ports->names.count; i++)
        best = rp_suggest(typed, best, ports->names.words[i]);
    return best;
}

static _Noreturn void refuse_name(const port_list *ports, const char *typed)
{
    fail("the model has no %s '%s'%s: it has %s", ports->kind, typed,
         did_you_mean(nearest_name(ports, typed)), all_names(ports));
}

static _Noreturn void refuse_count(const port_list *ports, size_t given, const char *option)
{
    size_t count = ports->names.count;
    fail("got %zu values for %s, but the model has %zu %s%s: %s", given, option, count, ports->kind,
         count == 1 ? "" : "s", all_names(ports));
}

size_t job_find_port(const job *work, port_getter *get, const char *name)
{
    port_list ports = list_ports(work->model, get);
    size_t index = find_word(&ports.names, name);
    if (index == ports.names.count)
        index = find_word(&ports.aliases, name);
    if (index == ports.names.count)
        refuse_name(&ports, name);
    return index;
}

// Returns the port that the word names, or the count if it names none. Both a name and a path may
// hold '='.
static size_t find_named_port(const port_list *ports, const char *word, const char **out_value)
{
    *out_value = word;
    const char *equals = strchr(word, '=');
    if (!equals)
        return ports->names.count;
    for (size_t i = 0, count = ports->names.count; i < 2 * count; i++) {
        const char *name = i < count ? ports->names.words[i] : ports->aliases.words[i - count];
        size_t length = strlen(name);
        if (strncmp(word, name, length) == 0 && word[length] == '=') {
            *out_value = word + length + 1;
            return i < count ? i : i - count;
        }
    }
    const char *typed = format("%.*s", (int)(equals - word), word);
    bool is_path = access(word, F_OK) == 0 || word[0] == '.' ||
                   (word[0] == '/' && !nearest_name(ports, typed) && find_format(word));
    if (!is_path)
        refuse_name(ports, typed);
    return ports->names.count;
}

word_list *job_assign_many(const job *work, port_getter *get, const word_list *words,
                           const char *option)
{
    port_list ports = list_ports(work->model, get);
    size_t count = ports.names.count;
    word_list *values = scratch_alloc(count + 1, sizeof *values), *unnamed = &values[count];
    for (size_t i = 0; i < words->count; i++) {
        const char *value;
        size_t port = find_named_port(&ports, words->words[i], &value);
        if (port < count && values[port].count)
            fail_usage("%s names the %s '%s' twice", option, ports.kind, ports.names.words[port]);
        add_word(&values[port], value);
    }
    // A state is only ever given by name.
    bool *is_open = scratch_alloc(count, sizeof *is_open);
    size_t open_count = 0;
    for (size_t port = 0; port < count; port++) {
        is_open[port] =
            !values[port].count && !(get == rp_model_get_input && job_is_state(work, port));
        open_count += is_open[port];
    }
    if (unnamed->count > open_count && open_count != 1)
        refuse_count(&ports, words->count, option);
    for (size_t port = 0, taken = 0; taken < unnamed->count; port++) {
        if (!is_open[port])
            continue;
        do
            add_word(&values[port], unnamed->words[taken++]);
        while (open_count == 1 && taken < unnamed->count);
    }
    return values;
}

const char **job_assign(const job *work, port_getter *get, const word_list *words,
                        const char *option)
{
    port_list ports = list_ports(work->model, get);
    if (words->count > ports.names.count)
        refuse_count(&ports, words->count, option);
    const word_list *lists = job_assign_many(work, get, words, option);
    const char **values = scratch_alloc(ports.names.count, sizeof *values);
    for (size_t i = 0; i < ports.names.count; i++)
        values[i] = lists[i].count ? lists[i].words[0] : NULL;
    return values;
}
