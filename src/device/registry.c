#include "device/registry.h"

#include "base/budget.h"

static rp_mutex lock = RP_MUTEX_INITIALIZER;
static rp_device *devices;

void rp_registry_lock(void)
{
    rp_mutex_lock(&lock);
}

void rp_registry_unlock(void)
{
    rp_mutex_unlock(&lock);
}

rp_status rp_registry_lock_within_budget(void)
{
    return rp_budget_lock(&lock);
}

void rp_registry_start_afresh(void)
{
    rp_mutex_init(&lock);
}

rp_device *rp_registry_first(void)
{
    return devices;
}

void rp_registry_add(rp_device *device)
{
    device->next_open = devices;
    devices = device;
}

void rp_registry_remove(rp_device *device)
{
    rp_device **link = &devices;
    while (*link != device)
        link = &(*link)->next_open;
    *link = device->next_open;
}
