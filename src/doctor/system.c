// The machine, and the GPUs that its kernel knows of.
#include <limits.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/numbers.h"
#include "doctor/doctor.h"

#define MESA_VULKAN "Install Mesa's Vulkan drivers: sudo apt install mesa-vulkan-drivers"
#define RUSTICL(driver)                                                        \
    "Install Mesa's Rusticl (sudo apt install mesa-opencl-icd), then: export " \
    "RUSTICL_ENABLE=" driver
#define PANVK                                                                                    \
    "Install Mesa 25 or later (mesa-vulkan-drivers). It hides the Mali GPUs on which it is not " \
    "finished, unless you: export PAN_I_WANT_A_BROKEN_VULKAN_DRIVER=1"
#define LIBMALI(api)                                                                             \
    "Install the libmali from the board's maker that has " api " and matches the kernel's Mali " \
    "driver. Mesa's drivers do not work with this kernel driver"
#define NVIDIA(capability)                                                                        \
    "Install the libraries of NVIDIA's driver, of the kernel module's version. For a container: " \
    "docker run --gpus all -e NVIDIA_DRIVER_CAPABILITIES=" capability

// GPUs by their driver in the kernel, and what each API needs to reach them.
typedef struct rp_gpu_family {
    const char *kernel_driver;
    const char *remedies[RP_API_OPENCL + 1];
} rp_gpu_family;

// A Pi 4 or 5 has both v3d and vc4, so the order matters.
static const rp_gpu_family families[] = {
    {"v3d", {NULL, MESA_VULKAN, "On a Raspberry Pi 4 or 5, use Vulkan"}},
    {"nvidia", {NULL, NVIDIA("all"), NVIDIA("compute")}},
    {"amdgpu", {NULL, MESA_VULKAN, RUSTICL("radeonsi")}},
    {"i915", {NULL, MESA_VULKAN, "Install Intel's driver: sudo apt install intel-opencl-icd"}},
    {"xe", {NULL, MESA_VULKAN, "Install Intel's driver: sudo apt install intel-opencl-icd"}},
    {"panthor", {NULL, PANVK, RUSTICL("panfrost")}},
    {"panfrost", {NULL, PANVK, RUSTICL("panfrost")}},
    {"mali", {NULL, LIBMALI("Vulkan"), LIBMALI("OpenCL")}},
    {"msm", {NULL, MESA_VULKAN, RUSTICL("freedreno")}},
    {"lima",
     {NULL, "Mali-400 and 450 have no Vulkan: use the CPU",
      "Mali-400 and 450 have no OpenCL: use the CPU"}},
    {"vc4",
     {NULL, "VideoCore IV has no Vulkan: use the CPU, or OpenCL",
      "Build and install VC4CL, and run as root or in the group video"}},
};

static const struct {
    const char *pattern;
    const char *kernel_driver; // NULL if /sys tells it.
    const char *board;         // If set, the node matters only on this board.
} node_kinds[] = {
    {"/dev/dri/renderD*"},        {"/dev/mali[0-9]", "mali"},
    {"/dev/nvidiactl", "nvidia"}, {"/dev/nvidia[0-9]*", "nvidia"},
    {"/dev/kfd", "amdgpu"},       {"/dev/kgsl-3d0", "kgsl"},
    {"/dev/dxg", "dxg"},          {"/dev/vcio", "vc4", "Raspberry Pi 3"},
};

static const char *read_system_file(rp_diagnosis *d, const char *path)
{
    return rp_doctor_read(d, rp_doctor_format(d, "%s%s", d->root, path));
}

static const char *name_distribution(rp_diagnosis *d)
{
    const char *key = "PRETTY_NAME=\"", *release = read_system_file(d, "/etc/os-release");
    const char *name = release ? strstr(release, key) : NULL;
    if (!name)
        return "an unnamed system";
    name += strlen(key);
    return rp_doctor_format(d, "%.*s", (int)strcspn(name, "\"\n"), name);
}

static void describe_machine(rp_diagnosis *d)
{
    const char *board = read_system_file(d, "/proc/device-tree/model");
    d->board = board ? board : "";
    d->is_container = read_system_file(d, "/.dockerenv") ||
                      read_system_file(d, "/run/.containerenv") ||
                      read_system_file(d, "/run/systemd/container") ||
                      rp_doctor_variable("KUBERNETES_SERVICE_HOST");
    struct utsname kernel = {0};
    uname(&kernel);
    rp_doctor_pass(d, "machine", *d->board ? d->board : kernel.machine,
                   rp_doctor_format(d, "Redpoll %s for %s, on %s with %s %s%s", rp_version(),
                                    rp_doctor_own_architecture(d), name_distribution(d),
                                    kernel.sysname, kernel.release,
                                    d->is_container ? ", in a container" : ""));
}

static const char *find_kernel_driver(rp_diagnosis *d, const char *node)
{
    char target[PATH_MAX] = "";
    const char *link =
        rp_doctor_format(d, "%s/sys/class/drm/%s/device/driver", d->root, basename(node));
    if (readlink(link, target, sizeof target - 1) <= 0)
        return "not known";
    return rp_doctor_format(d, "%s", basename(target));
}

static void note_family(rp_diagnosis *d, const char *kernel_driver)
{
    for (const rp_gpu_family *f = families; f < families + RP_COUNT_OF(families); f++) {
        if (strncmp(kernel_driver, f->kernel_driver, strlen(f->kernel_driver)) == 0 &&
            (!d->family || f < d->family))
            d->family = f;
    }
}

static const char *advise_on_nodes(rp_diagnosis *d)
{
    if (d->is_container)
        return "If the host has a GPU, pass it in: docker run --device /dev/dri, or --device "
               "/dev/mali0 for Arm's Mali driver, or --gpus all for NVIDIA";
    if (strstr(d->board, "Raspberry Pi"))
        return "Put dtoverlay=vc4-kms-v3d in /boot/firmware/config.txt (on older systems, "
               "/boot/config.txt), and reboot. It is needed with no screen too";
    return "If the machine has a GPU, load its kernel driver, and see why that failed with: sudo "
           "dmesg | grep -i -e drm -e gpu -e mali. Models run on the CPU without one";
}

void rp_doctor_check_system(rp_diagnosis *d)
{
    d->part = "system";
    describe_machine(d);
    for (size_t i = 0; i < RP_COUNT_OF(node_kinds); i++) {
        if (node_kinds[i].board && !strstr(d->board, node_kinds[i].board))
            continue;
        rp_text_list nodes =
            rp_doctor_glob(d, rp_doctor_format(d, "%s%s", d->root, node_kinds[i].pattern));
        for (size_t j = 0; j < nodes.count && d->status == RP_OK; j++) {
            const char *node = nodes.items[j] + strlen(d->root),
                       *known = node_kinds[i].kernel_driver;
            const char *kernel_driver = known ? known : find_kernel_driver(d, node);
            note_family(d, kernel_driver);
            rp_doctor_check_node(d, node, kernel_driver);
            d->has_node = true;
        }
    }
    if (!d->has_node)
        rp_doctor_add(
            d, RP_CHECK_WARNING, "node-missing", "/dev/dri",
            "there is no GPU's device node: no /dev/dri/renderD*, /dev/mali0 or /dev/nvidia0",
            advise_on_nodes(d));
}

const char *rp_doctor_advise(rp_diagnosis *d, rp_api api)
{
    if (d->denied_node)
        return rp_doctor_format(d, "Get access to %s first, as its own remedy says",
                                d->denied_node);
    if (d->family)
        return d->family->remedies[api];
    if (!d->has_node)
        return advise_on_nodes(d);
    return api == RP_API_VULKAN ? "Install the Vulkan driver of the GPU's maker, or Mesa's: sudo "
                                  "apt install mesa-vulkan-drivers"
                                : "Install the OpenCL driver of the GPU's maker";
}
