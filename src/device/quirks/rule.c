// Applying one rule to a device, whether the rule is built in or comes from the user.
#include <stdio.h>
#include <string.h>

#include "device/quirks/quirks.h"

static bool applies(const rp_quirk_rule *rule, const rp_device_info *info, uint32_t quirks)
{
    uint32_t version = RP_QUIRK_VERSION(info->api_major, info->api_minor, info->api_patch);
    return (!rule->api || rule->api == info->api) &&
           (!rule->vendor || rule->vendor == info->vendor_id) &&
           (!rule->text || strcasestr(info->name, rule->text) ||
            strcasestr(info->driver, rule->text)) &&
           (!rule->before_version || version < rule->before_version) &&
           !(rule->lacking & info->features) && !(rule->having & ~info->features) &&
           !(rule->signs & ~quirks);
}

static void add_reason(const rp_quirk_rule *rule, char *text, size_t capacity)
{
    size_t length = strlen(text);
    snprintf(text + length, capacity - length, "%s%s (%s)", length ? "; " : "", rule->reason,
             rule->source);
}

void rp_quirk_rule_apply(const rp_quirk_rule *rule, rp_device_info *info, uint32_t *quirks)
{
    if (!applies(rule, info, *quirks))
        return;
    *quirks |= rule->quirks;
    info->features &= ~rule->broken_features;
    if (rule->quirks & RP_QUIRK_DENY)
        add_reason(rule, info->denial, sizeof info->denial);
    else
        add_reason(rule, info->known_faults, sizeof info->known_faults);
}
