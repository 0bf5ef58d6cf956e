// Preloaded, this fills the gaps in Mesa's no-op V3D device, which lacks three parameters and
// compute jobs, and knows only the Pi 4. RIG_V3D is the GPU's major version: 4 or 7.
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <time.h>

// From Linux's v3d_drm.h and drm.h: the low halves of requests, and the names of parameters.
enum {
    GET_PARAMETER = 0x6444,
    SUBMIT_COMPUTE = 0x6447,
    SUBMIT_CPU = 0x644b,
    WAIT_FOR_SYNC_OBJECT = 0x64c3,

    CORE_IDENT0 = 4,
    CORE_IDENT1 = 5,
    SUPPORTS_CACHE_FLUSH = 11,
    SUPPORTS_CPU_QUEUE = 13,
};

typedef struct parameter {
    uint32_t name, padding;
    uint64_t value;
} parameter;

int ioctl(int fd, unsigned long request, void *argument);

int ioctl(int fd, unsigned long request, void *argument)
{
    const char *version = getenv("RIG_V3D");
    parameter *asked = argument;
    switch (version ? request & 0xffff : 0) {
    case SUBMIT_COMPUTE:
    case SUBMIT_CPU: return 0;
    case WAIT_FOR_SYNC_OBJECT:
        // The no-op wait ends at once, while the driver's thread may still be reading the commands.
        nanosleep(&(struct timespec){.tv_nsec = 100000000}, NULL);
        break;
    case GET_PARAMETER:
        if (asked->name >= SUPPORTS_CACHE_FLUSH && asked->name <= SUPPORTS_CPU_QUEUE)
            asked->value = asked->name != SUPPORTS_CPU_QUEUE;
        else if (*version == '7' && (asked->name == CORE_IDENT0 || asked->name == CORE_IDENT1))
            asked->value = asked->name == CORE_IDENT0 ? 0x07443356 : 0x81001441;
        else
            break;
        return 0;
    default: break;
    }
    int (*next)(int, unsigned long, void *);
    *(void **)&next = dlsym(RTLD_NEXT, "ioctl");
    return next(fd, request, argument);
}
