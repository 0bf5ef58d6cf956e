// Why a library does not load. The loader's own reason often misleads: of a file for another
// architecture, it says that there is no such file.
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/numbers.h"
#include "doctor/doctor.h"

#if defined(__x86_64__)
#define OWN_MACHINE EM_X86_64
#elif defined(__aarch64__)
#define OWN_MACHINE EM_AARCH64
#elif defined(__arm__)
#define OWN_MACHINE EM_ARM
#elif defined(__i386__)
#define OWN_MACHINE EM_386
#elif defined(__riscv)
#define OWN_MACHINE EM_RISCV
#else
#define OWN_MACHINE EM_NONE
#endif

typedef struct architecture {
    int bits; // 0 for a file that is not ELF, and -1 for one that cannot be read.
    int machine;
} architecture;

static const architecture own = {8 * sizeof(void *), OWN_MACHINE};

static const char *const system_folders =
    "/usr/lib/*-linux-*:/lib/*-linux-*:/usr/lib64:/lib64:/usr/lib:/lib";
// Where makers of boards and drivers put libraries that the loader does not find.
static const char *const stray_folders =
    "/usr/local/lib*:/usr/lib*/*:/usr/lib/*-linux-*/*:/usr/local/*/lib*:/opt/*:/opt/*/lib*:"
    "/opt/*/*/lib*:/vendor/lib*:/vendor/lib*/egl:/vendor/lib*/hw";

static architecture architecture_of(const char *path)
{
    Elf32_Ehdr header; // The two classes agree as far as the machine.
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return (architecture){-1};
    bool is_elf = read(file, &header, sizeof header) == sizeof header &&
                  memcmp(header.e_ident, ELFMAG, SELFMAG) == 0;
    close(file);
    if (!is_elf)
        return (architecture){0};
    return (architecture){header.e_ident[EI_CLASS] == ELFCLASS64 ? 64 : 32, header.e_machine};
}

static bool is_foreign(architecture a)
{
    return a.bits > 0 &&
           (a.bits != own.bits || (own.machine != EM_NONE && a.machine != own.machine));
}

bool rp_doctor_is_foreign(const char *path)
{
    return is_foreign(architecture_of(path));
}

static const char *describe(rp_diagnosis *d, architecture a)
{
    static const struct {
        int machine;
        const char *name;
    } names[] = {{EM_X86_64, "x86-64"},
                 {EM_AARCH64, "aarch64"},
                 {EM_ARM, "Arm"},
                 {EM_386, "x86"},
                 {EM_RISCV, "RISC-V"}};
    for (size_t i = 0; i < RP_COUNT_OF(names); i++) {
        if (names[i].machine == a.machine)
            return rp_doctor_format(d, "%d-bit %s", a.bits, names[i].name);
    }
    return rp_doctor_format(d, "%d-bit machine %d", a.bits, a.machine);
}

const char *rp_doctor_own_architecture(rp_diagnosis *d)
{
    return describe(d, own);
}

static bool exists(const char *path)
{
    struct stat link;
    return lstat(path, &link) == 0;
}

// Finds the first file of this name that is of the program's architecture in `folders`, which are
// patterns below the root. If there is none, a file of another architecture will do unless
// `needs_own`.
static const char *find_in(rp_diagnosis *d, const char *folders, const char *name, bool needs_own)
{
    const char *other = NULL;
    rp_text_list patterns = rp_doctor_split(d, folders, ":");
    for (size_t i = 0; i < patterns.count; i++) {
        rp_text_list found =
            rp_doctor_glob(d, rp_doctor_format(d, "%s%s/%s", d->root, patterns.items[i], name));
        for (size_t j = 0; j < found.count; j++) {
            if (!rp_doctor_is_foreign(found.items[j]))
                return found.items[j];
            other = other ? other : found.items[j];
        }
    }
    return needs_own ? NULL : other;
}

// Finds the file that the loader will have tried, or returns NULL.
static const char *locate(rp_diagnosis *d, const char *name)
{
    if (strchr(name, '/'))
        return exists(name) ? name : NULL;
    rp_text_list folders = rp_doctor_split(d, rp_doctor_variable("LD_LIBRARY_PATH"), ":;");
    for (size_t i = 0; i < folders.count; i++) {
        const char *path = rp_doctor_format(d, "%s/%s", folders.items[i], name);
        if (exists(path))
            return path;
    }
    return find_in(d, system_folders, name, false);
}

static const char *find_stray(rp_diagnosis *d, const char *name)
{
    const char *path = find_in(d, system_folders, basename(name), true);
    return path ? path : find_in(d, stray_folders, basename(name), true);
}

const char *rp_doctor_find_library(rp_diagnosis *d, const char *name)
{
    const char *path = locate(d, name);
    return path && !rp_doctor_is_foreign(path) ? path : find_stray(d, name);
}

static const char *add_to_path(rp_diagnosis *d, const char *file)
{
    return rp_doctor_format(
        d, "Add its folder to the path: export LD_LIBRARY_PATH=%.*s:$LD_LIBRARY_PATH",
        (int)(basename(file) - file - 1), file);
}

// Reports what is wrong with the file itself, and returns false if nothing is.
static bool explain_file(rp_diagnosis *d, const char *path)
{
    architecture a = architecture_of(path);
    int error = errno;
    if (a.bits < 0 && error == EACCES)
        rp_doctor_add(d, RP_CHECK_FAILED, "library-unreadable", path, "this user may not read it",
                      rp_doctor_format(d, "sudo chmod a+r %s", path));
    else if (a.bits <= 0)
        rp_doctor_add(
            d, RP_CHECK_FAILED, "library-damaged", path,
            a.bits ? "it is a link to a file that is not there"
                   : "it is not a library: it is cut short, or a link that was copied as text",
            "Install the driver again, from an archive that keeps links");
    else if (is_foreign(a))
        rp_doctor_add(d, RP_CHECK_FAILED, "library-architecture", path,
                      rp_doctor_format(d, "it is for %s, but this program is for %s",
                                       describe(d, a), describe(d, own)),
                      rp_doctor_format(d,
                                       "Install the %s build of the driver, or use a build of "
                                       "Redpoll for %s",
                                       describe(d, own), describe(d, a)));
    return a.bits <= 0 || is_foreign(a);
}

bool rp_doctor_explain_library(rp_diagnosis *d, const char *name, const char *error)
{
    const char *path = locate(d, name);
    if (path && explain_file(d, path))
        return true;
    path = path ? path : name;

    // The reason starts with the name of the file that is at fault.
    const char *culprit = rp_doctor_format(d, "%.*s", (int)strcspn(error, ":"), error);
    bool is_absence = strstr(error, "No such file") || strstr(error, "wrong ELF class");
    if (is_absence && strcmp(basename(culprit), basename(name)) == 0)
        return false;
    if (is_absence) {
        const char *stray = find_stray(d, culprit);
        rp_doctor_add(d, RP_CHECK_FAILED, "library-dependency", path,
                      rp_doctor_format(d, "it needs %s, which %s%s (%s)", culprit,
                                       stray ? "is off the library path, at " : "is missing",
                                       stray ? stray : "", error),
                      stray ? add_to_path(d, stray)
                            : rp_doctor_format(d, "Install the package that has %s for %s", culprit,
                                               describe(d, own)));
    } else {
        rp_doctor_add(
            d, RP_CHECK_FAILED, "library-mismatch", path,
            rp_doctor_format(d, "it does not fit this system's other libraries (%s)", error),
            "Install the build of the driver that was made for this release of the "
            "system, and remove older copies from LD_LIBRARY_PATH");
    }
    return true;
}

static const char *describe_search(rp_diagnosis *d)
{
    const char *places = NULL;
    rp_text_list folders = rp_doctor_split(d, rp_doctor_variable("LD_LIBRARY_PATH"), ":;");
    for (size_t i = 0; i < folders.count; i++)
        places =
            rp_doctor_join(d, places,
                           rp_doctor_format(d, "%s (of LD_LIBRARY_PATH%s)", folders.items[i],
                                            exists(folders.items[i]) ? "" : "; no such folder"));
    return rp_doctor_join(d, places, "the folders of /etc/ld.so.cache, /lib and /usr/lib");
}

void rp_doctor_report_absence(rp_diagnosis *d, const char *const *names, const char *origin,
                              const char *remedy)
{
    bool is_path = strchr(names[0], '/');
    const char *tried = NULL, *stray = NULL;
    for (const char *const *name = names; *name; name++) {
        tried = rp_doctor_join(d, tried, *name);
        stray = stray ? stray : find_stray(d, *name);
    }
    const char *message = origin ? rp_doctor_format(d, "%s names it, but it is not there", origin)
                                 : rp_doctor_format(d, "none of these is there: %s", tried);
    if (!is_path)
        message = rp_doctor_format(d, "%s. The loader looked in %s", message, describe_search(d));
    if (stray) {
        message = rp_doctor_format(d, "%s. But there is %s", message, stray);
        remedy = is_path ? rp_doctor_format(d, "Change the path in %s to %s", origin, stray)
                         : add_to_path(d, stray);
    }
    rp_doctor_add(d, RP_CHECK_FAILED, stray ? "library-misplaced" : "library-missing", names[0],
                  message, remedy);
}
