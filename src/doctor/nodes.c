/* Whether this user can open the GPUs' device nodes. */
#include "doctor/exam.h"

#include "backend/trial.h"
#include "base/child.h"
#include "base/sysfs.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    const char *name; /* as the user knows it */
    char path[PATH_MAX];
    int error;
} node;

/* Only a real open meets a container's rules for devices, and it may wake a GPU that then hangs. */
static status try_node(void *data, diag *d) {
    (void)d;
    node *n = data;
    int fd = open(n->path, O_RDWR | O_CLOEXEC);
    n->error = fd < 0 ? errno : 0;
    if (fd >= 0)
        close(fd);
    return OK;
}

static bool is_listed_in(const struct group *group) {
    const struct passwd *user = getpwuid(geteuid());
    for (char *const *member = group->gr_mem; user && *member; member++) {
        if (strcmp(*member, user->pw_name) == 0)
            return true;
    }
    return false;
}

static void advise_access(const node *n, char *fix, size_t size) {
    struct stat file = {0};
    const mode_t both = S_IRGRP | S_IWGRP;
    bool group_may = stat(n->path, &file) == 0 && (file.st_mode & both) == both && file.st_gid != 0;
    const struct group *group = getgrgid(file.st_gid);
    if (!group_may)
        snprintf(fix, size,
                 "add the udev rule KERNEL==\"%s\", GROUP=\"render\", MODE=\"0660\", and join that "
                 "group",
                 basename(n->name));
    else if (!group)
        snprintf(fix, size, "start the container with --group-add %u", (unsigned)file.st_gid);
    else if (is_listed_in(group))
        snprintf(fix, size, "you have joined the group %s, so log out and in again",
                 group->gr_name);
    else
        snprintf(fix, size,
                 "run `sudo usermod -aG %s $USER` and log in again, or start a container with "
                 "--group-add %u",
                 group->gr_name, (unsigned)file.st_gid);
}

static void advise(const node *n, char *fix, size_t size) {
    if (n->error == EACCES)
        advise_access(n, fix, size);
    else if (n->error == EPERM)
        snprintf(fix, size, "allow it with a container's --device %s, or a service's DeviceAllow",
                 n->name);
    else if (n->error == ENOENT)
        snprintf(fix, size, "in a container, pass --device %s, and elsewhere see dmesg", n->name);
    else
        snprintf(fix, size, "see dmesg, and update the kernel and its firmware");
}

/* `needed` is false for a node that only a runtime which is not installed would use. */
static void examine_node(exam *e, json_t *list, const char *name, const char *user, bool needed) {
    node n = {.name = name};
    snprintf(n.path, sizeof n.path, "%s%s", sysfs_root(), name);
    diag d;
    status result = child_call(try_node, &n, sizeof n, trial_patience_ms(), name, &d);
    const char *error = n.error ? strerror(n.error) : NULL;
    json_array_append_new(
        list, json_pack("{s:s, s:s?}", "path", name, "error", result == OK ? error : "No answer"));
    if (result != OK) {
        exam_problem(e, "node-stuck", "%s", d.text);
    } else if (error) {
        char fix[256];
        advise(&n, fix, sizeof fix);
        (needed ? exam_problem : exam_note)(e, "node-access", "%s cannot open %s (%s); %s", user,
                                            name, error, fix);
        e->denied |= needed;
    }
}

void examine_nodes(exam *e) {
    json_t *list = exam_add(e, "nodes", json_array());
    bool has_amd = false, has_nvidia = false;
    for (const card_info *c = e->cards; c < e->cards + e->n_cards; c++) {
        bool is_amd = strcmp(c->driver, "amdgpu") == 0;
        has_amd |= is_amd;
        has_nvidia |= strcmp(c->driver, "nvidia") == 0;
        char name[32];
        snprintf(name, sizeof name, "/dev/dri/%s", c->render_node);
        if (c->render_node[0])
            examine_node(e, list, name, "keel", is_amd);
    }
    if (has_amd)
        examine_node(e, list, "/dev/kfd", "ROCm", e->has_rocm);
    if (has_nvidia)
        examine_node(e, list, "/dev/nvidiactl", "CUDA", true);
}
