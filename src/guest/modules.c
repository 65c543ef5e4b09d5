#include "guest/modules.h"

#include "base/file.h"
#include "base/text.h"
#include "guest/disks.h"
#include "guest/module_index.h"
#include "guest/run_folder.h"

#include <linux/major.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/utsname.h>

#define USUAL_PARENT "/lib"
#define SPARE_PARENT "/run"

enum {
    INDEX_MAX_SIZE = 16 * MIB
};

/* Opening one of these loads its module. The modes are those that udev gives. */
static const struct {
    const char *folder, *name;
    unsigned minor;
    mode_t mode;
} static_nodes[] = {
    {"/dev", "fuse", 229, 0666},          {"/dev/net", "tun", 200, 0666},
    {"/dev", "loop-control", 237, 0660},  {"/dev/mapper", "control", 236, 0600},
    {"/dev", "btrfs-control", 234, 0660}, {"/dev", "autofs", 235, 0644},
    {"/dev", "cuse", 203, 0600},
};

/* Without these, the first `ip link add dummy0` fails on a link that the module has just made. */
static const char *const module_options[][2] = {
    {"/bonding.ko", "max_bonds=0"},
    {"/dummy.ko", "numdummies=0"},
    {"/ifb.ko", "numifbs=0"},
};

static bool load(int folder, const char *path, struct error *err)
{
    const char *options = "";
    for (size_t i = 0; i < COUNT_OF(module_options); i++)
        if (strstr(path, module_options[i][0]))
            options = module_options[i][1];
    autoclose int module = -1;
    return file_open(folder, path, O_RDONLY, &module, err) &&
           (syscall(SYS_finit_module, module, options, 0) == 0 || errno == EEXIST ||
            fail_errno(err, "load the module %s", path));
}

bool modules_load_first(struct error *err)
{
    autoclose int folder = -1;
    autonames struct names files = {0};
    if (!file_open(AT_FDCWD, "/modules", O_RDONLY | O_DIRECTORY, &folder, err) ||
        !folder_list(folder, &files, err))
        return false;
    /* Their names give the order. */
    names_sort(&files);
    for (size_t i = 0; i < files.count; i++) {
        if (!load(folder, files.name[i], err))
            return false;
        unlinkat(folder, files.name[i], 0);
    }
    return true;
}

static char *tree_path(const char *parent)
{
    struct utsname system = {0};
    uname(&system);
    return must_format("%s/modules/%s", parent, system.release);
}

/* Another kernel has made those whose drivers it has built in, but for root alone. */
static void make_static_nodes(bool has_modules)
{
    for (size_t i = 0; i < COUNT_OF(static_nodes); i++) {
        autofree char *path = must_format("%s/%s", static_nodes[i].folder, static_nodes[i].name);
        if (has_modules) {
            mkdir(static_nodes[i].folder, 0755);
            mknod(path, S_IFCHR, makedev(MISC_MAJOR, static_nodes[i].minor));
        }
        chmod(path, static_nodes[i].mode);
    }
}

/* A package of kernel headers writes there, as does depmod. A full disk leaves it read-only. */
static void make_writable(const char *tree)
{
    autofree char *top =
        must_format("/proc/self/fd/%d/modules-%s", disks_own_folder(), strrchr(tree, '/') + 1);
    autofree char *upper = must_format("%s/upper", top);
    autofree char *work = must_format("%s/work", top);
    autofree char *options = must_format("lowerdir=%s,upperdir=%s,workdir=%s", tree, upper, work);
    mkdir(top, 0755);
    mkdir(upper, 0755);
    mkdir(work, 0755);
    mount("modules", tree, "overlay", MS_NOATIME | MS_NOSUID | MS_NODEV, options);
}

static bool mount_tree(const char *device, const char *parent, struct error *err)
{
    autofree char *tree = tree_path(parent);
    if (!folder_make_all(tree, 0755, err))
        return false;
    if (mount(device, tree, "ext4", MS_RDONLY | MS_NOSUID | MS_NODEV, NULL) < 0)
        return fail_errno(err, "mount the kernel's modules on %s", tree);
    make_writable(tree);
    return true;
}

bool modules_offer(struct error *err)
{
    const char *device = disks_modules_device();
    make_static_nodes(device != NULL);
    if (!device)
        return true;
    /* A template with no /lib keeps it so, as its build may yet unpack a link there. */
    bool mounted =
        (file_exists(AT_FDCWD, USUAL_PARENT "/.") && mount_tree(device, USUAL_PARENT, err)) ||
        mount_tree(device, SPARE_PARENT, err);
    unlink(MODPROBE_PATH);
    return mounted &&
           (symlink("/proc/1/exe", MODPROBE_PATH) == 0 || fail_errno(err, MODPROBE_PATH)) &&
           file_set(AT_FDCWD, "/proc/sys/kernel/modprobe", MODPROBE_PATH, err);
}

static bool open_tree_folder(int *out, struct error *err)
{
    autofree char *spare = tree_path(SPARE_PARENT);
    autofree char *aside = tree_path(RUN_FOLDER_ASIDE);
    autofree char *usual = tree_path(USUAL_PARENT);
    return file_open(AT_FDCWD, spare, O_PATH | O_DIRECTORY, out, err) ||
           file_open(AT_FDCWD, aside, O_PATH | O_DIRECTORY, out, err) ||
           file_open(AT_FDCWD, usual, O_PATH | O_DIRECTORY, out, err);
}

static bool plan_request(int tree, const char *request, struct module_plan *out, struct error *err)
{
    autobuf struct buf dependencies = {0};
    autobuf struct buf aliases = {0};
    autobuf struct buf soft = {0};
    const char *alias_file = text_starts(request, "symbol:") ? "modules.symbols" : "modules.alias";
    if (!file_read(tree, "modules.dep", INDEX_MAX_SIZE, &dependencies, err) ||
        !file_read(tree, alias_file, INDEX_MAX_SIZE, &aliases, err) ||
        !file_read(tree, "modules.softdep", INDEX_MAX_SIZE, &soft, err))
        return false;
    const struct module_index index = {buf_slice(&dependencies), buf_slice(&aliases),
                                       buf_slice(&soft)};
    module_plan_make(&index, request, out);
    return out->matches.count || fail(err, ERR_NOT_FOUND, "no module has this name");
}

/* The kernel would read and verify a module before it found that it has it. */
static bool is_loaded(const char *path)
{
    const char *slash = strrchr(path, '/');
    const char *file = slash ? slash + 1 : path;
    autofree char *name = must_strndup(file, strcspn(file, "."));
    for (char *hyphen = name; (hyphen = strchr(hyphen, '-'));)
        *hyphen = '_';
    autofree char *setting = must_format("/sys/module/%s/initstate", name);
    autobuf struct buf state = {0};
    struct error absent;
    return file_read(AT_FDCWD, setting, KIB, &state, &absent) &&
           text_equal(buf_text(&state), "live\n");
}

static bool probe(const char *request, struct error *err)
{
    autoclose int tree = -1;
    autoplan struct module_plan plan = {0};
    if (!open_tree_folder(&tree, err) || !plan_request(tree, request, &plan, err))
        return false;
    /* One that fails, such as a cipher for another CPU, may be one that nothing depends on. */
    bool found = false;
    for (size_t i = 0; i < plan.files.count; i++) {
        const char *file = plan.files.name[i];
        if ((is_loaded(file) || load(tree, file, err)) && names_have(&plan.matches, file))
            found = true;
    }
    return found;
}

bool modprobe_is_called(const char *program)
{
    const char *slash = strrchr(program, '/');
    return text_equal(slash ? slash + 1 : program, "modprobe");
}

int modprobe_main(int argc, char **argv)
{
    /* The kernel passes "-q -- NAME", iptables "NAME -q", and Docker "-va NAME...". */
    bool quiet = false, usable = true;
    for (int option; (option = getopt(argc, argv, "aqv")) != -1;) {
        quiet = quiet || option == 'q';
        usable = usable && option != '?';
    }
    if (!usable || optind == argc) {
        fputs("Usage: " MODPROBE_PATH " [-q] MODULE...\n", stderr);
        return EXIT_FAILURE;
    }
    int status = EXIT_SUCCESS;
    for (int i = optind; i < argc; i++) {
        struct error err;
        if (probe(argv[i], &err))
            continue;
        status = EXIT_FAILURE;
        if (!quiet)
            fprintf(stderr, "modprobe: %s: %s\n", argv[i], err.text);
    }
    return status;
}
