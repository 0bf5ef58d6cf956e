// Whether this process may use a device node, and if not, what would let it.
//
// The kernel is the judge, so that ACLs, capabilities and a container's device rules all count.
// Names come from the files, since a static program can load no name service.
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "doctor/doctor.h"

enum {
    MOST_GROUPS = 1024,
    GROUP_ACCESS = S_IRGRP | S_IWGRP,
    OTHER_ACCESS = S_IROTH | S_IWOTH,
};

// A line of /etc/passwd or /etc/group.
typedef struct account {
    const char *name; // The name, or the number if the file has no line for it.
    const char *members;
} account;

static account find_account(rp_diagnosis *d, const char *file, unsigned long number)
{
    const char *text = rp_doctor_read(d, rp_doctor_format(d, "%s%s", d->root, file));
    rp_text_list lines = rp_doctor_split(d, text, "\n");
    for (size_t i = 0; i < lines.count; i++) {
        const char *line = lines.items[i], *password = strchr(line, ':');
        const char *id = password ? strchr(password + 1, ':') : NULL;
        char *end;
        if (id && strtoul(id + 1, &end, 10) == number && end > id + 1 && *end == ':')
            return (account){rp_doctor_format(d, "%.*s", (int)(password - line), line), end + 1};
    }
    return (account){rp_doctor_format(d, "%lu", number), ""};
}

typedef struct access_case {
    const char *node;
    struct stat file;
    account user, group;
    bool is_in_group;
    const char *facts;
} access_case;

static void gather_facts(rp_diagnosis *d, access_case *c, const char *kernel_driver)
{
    gid_t groups[MOST_GROUPS] = {getegid()};
    int others = getgroups(MOST_GROUPS - 1, groups + 1);
    const char *names = NULL;
    for (int i = 0; i == 0 || i <= others; i++) {
        c->is_in_group |= groups[i] == c->file.st_gid;
        if (i == 0 || groups[i] != groups[0])
            names = rp_doctor_join(d, names, find_account(d, "/etc/group", groups[i]).name);
    }
    c->user = find_account(d, "/etc/passwd", geteuid());
    c->group = find_account(d, "/etc/group", c->file.st_gid);
    c->facts = rp_doctor_format(
        d, "Its driver is %s, its owner %s, its group %s and its mode %04o. The user %s is in %s",
        kernel_driver, find_account(d, "/etc/passwd", c->file.st_uid).name, c->group.name,
        (unsigned)(c->file.st_mode & 0777), c->user.name, names);
}

static bool has_joined_since_login(rp_diagnosis *d, const access_case *c)
{
    return strstr(rp_doctor_format(d, ",%s,", c->group.members),
                  rp_doctor_format(d, ",%s,", c->user.name));
}

static const char *advise(rp_diagnosis *d, const access_case *c)
{
    const char *name = basename(c->node);
    if (d->is_container)
        return rp_doctor_format(d, "Start the container with: --device %s --group-add %lu", c->node,
                                (unsigned long)c->file.st_gid);
    if ((c->file.st_mode & GROUP_ACCESS) != GROUP_ACCESS || c->file.st_gid == 0)
        return rp_doctor_format(
            d,
            "Give it to the group video, join that, and reboot: echo 'KERNEL==\"%s\", "
            "GROUP=\"video\", MODE=\"0660\"' | sudo tee /etc/udev/rules.d/70-%s.rules && sudo "
            "usermod -aG video %s",
            name, name, c->user.name);
    if (has_joined_since_login(d, c))
        return rp_doctor_format(d,
                                "The user joined the group after this session began. Log in "
                                "again, or: newgrp %s",
                                c->group.name);
    return rp_doctor_format(d, "Join the group, then log in again: sudo usermod -aG %s %s",
                            c->group.name, c->user.name);
}

static void report_denial(rp_diagnosis *d, const access_case *c, int error)
{
    d->denied_node = c->node;
    bool mode_allows = (c->file.st_mode & OTHER_ACCESS) == OTHER_ACCESS ||
                       (c->is_in_group && (c->file.st_mode & GROUP_ACCESS) == GROUP_ACCESS);
    if (error != EACCES || mode_allows) {
        rp_doctor_add(
            d, RP_CHECK_FAILED, "node-blocked", c->node,
            rp_doctor_format(d, "a policy, not its mode, refuses access: %s. %s", strerror(error),
                             c->facts),
            d->is_container
                ? rp_doctor_format(d,
                                   "A volume is not enough. Start the container with: "
                                   "--device %s",
                                   c->node)
                : "Allow it in the service's DeviceAllow=, or in the SELinux or AppArmor policy");
        return;
    }
    const char *remote = rp_doctor_variable("SSH_CONNECTION")
                             ? ". A login at the screen is lent the GPU, but this one is over SSH"
                             : "";
    rp_doctor_add(d, RP_CHECK_FAILED, "node-denied", c->node,
                  rp_doctor_format(d, "permission denied. %s%s", c->facts, remote), advise(d, c));
}

// The login manager lends the GPU, through an ACL, to whoever sits at the screen.
static bool is_only_lent(const access_case *c, const char *path)
{
    return !c->is_in_group && c->file.st_uid != geteuid() &&
           (c->file.st_mode & OTHER_ACCESS) != OTHER_ACCESS &&
           getxattr(path, "system.posix_acl_access", NULL, 0) > 0;
}

void rp_doctor_check_node(rp_diagnosis *d, const char *node, const char *kernel_driver)
{
    const char *path = rp_doctor_format(d, "%s%s", d->root, node);
    access_case c = {node};
    int error =
        stat(path, &c.file) || faccessat(AT_FDCWD, path, R_OK | W_OK, AT_EACCESS) ? errno : 0;
    gather_facts(d, &c, kernel_driver);
    if (error)
        report_denial(d, &c, error);
    else if (is_only_lent(&c, path))
        rp_doctor_add(d, RP_CHECK_WARNING, "node-lent", node,
                      rp_doctor_format(d,
                                       "it can be used only while this user is logged in at the "
                                       "screen, so not by a service or over SSH alone. %s",
                                       c.facts),
                      advise(d, &c));
    else
        rp_doctor_pass(d, "node", node, rp_doctor_format(d, "it can be used. %s", c.facts));
}
