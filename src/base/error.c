#include "base/error.h"

#include <stdio.h>
#include <string.h>

#include "base/numbers.h"

static _Thread_local char last_message[RP_MESSAGE_CAPACITY];

// How many bytes at `text` a terminal could take for a command.
static size_t control_length(const char *text, bool keeps_lines)
{
    unsigned char first = (unsigned char)text[0];
    if (first == 0xc2)
        return ((unsigned char)text[1] & 0xe0) == 0x80 ? 2 : 0;
    return (first < ' ' && first != '\t' && (first != '\n' || !keeps_lines)) || first == 0x7f;
}

size_t rp_format_message(char *text, bool keeps_lines, const char *format, va_list arguments)
{
    char raw[RP_MESSAGE_CAPACITY];
    vsnprintf(raw, sizeof raw, format, arguments);
    char *out = text;
    const char *in = raw;
    for (size_t to_spell = 0; *in && out + sizeof "\\xNN..." < text + RP_MESSAGE_CAPACITY; in++) {
        to_spell = to_spell > 1 ? to_spell - 1 : control_length(in, keeps_lines);
        if (to_spell)
            out += sprintf(out, "\\x%02x", (unsigned char)*in);
        else
            *out++ = *in;
    }
    return (size_t)(stpcpy(out, *in ? "..." : "") - text);
}

void rp_error_set(const char *format, ...)
{
    char text[RP_MESSAGE_CAPACITY]; // An argument may be the last message itself.
    va_list arguments;
    va_start(arguments, format);
    size_t length = rp_format_message(text, true, format, arguments);
    va_end(arguments);
    memcpy(last_message, text, length + 1);
}

void rp_error_prefix(const char *format, ...)
{
    char context[RP_MESSAGE_CAPACITY];
    va_list arguments;
    va_start(arguments, format);
    rp_format_message(context, false, format, arguments);
    va_end(arguments);
    rp_error_set("%s: %s", context, last_message);
}

const char *rp_last_error(void)
{
    return last_message;
}

const char *rp_status_name(rp_status status)
{
    static const char *const names[] = {
        [RP_OK] = "ok",
        [RP_ERROR_ARGUMENT] = "argument",
        [RP_ERROR_IO] = "io",
        [RP_ERROR_FORMAT] = "format",
        [RP_ERROR_UNSUPPORTED] = "unsupported",
        [RP_ERROR_MEMORY] = "memory",
        [RP_ERROR_NO_DEVICE] = "no-device",
        [RP_ERROR_DEVICE] = "device",
        [RP_ERROR_DEVICE_LOST] = "device-lost",
        [RP_ERROR_TIMEOUT] = "timeout",
        [RP_ERROR_CANCELLED] = "cancelled",
        [RP_ERROR_LIMIT] = "limit",
        [RP_ERROR_INTERNAL] = "internal",
    };
    return (size_t)status < RP_COUNT_OF(names) ? names[status] : "unknown";
}
