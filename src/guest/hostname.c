#include "guest/hostname.h"

#include "base/file.h"
#include "base/text.h"
#include "guest/files.h"
#include "guest/root.h"
#include "guest/split.h"

#include <limits.h>
#include <sys/mount.h>

#define FIRST_NAME "airlock"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
#define OWN_LINE_FORMAT "127.0.1.1\t%s"
#define LOCALHOST_LINES "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n"
/* Mounted only until its files have been bound. */
#define STAGING_PATH "/dev/shm"
#define STAGING_OPTIONS "size=4m"

enum {
    HOSTS_MAX_SIZE = MIB
};

static char current_name[HOST_NAME_MAX + 1];
static int hosts_file = -1, hostname_file = -1;

void hosts_rename(struct buf *out, struct slice hosts, const char *old_name, const char *new_name)
{
    autofree char *old_line = must_format(OWN_LINE_FORMAT, old_name);
    while (hosts.size) {
        struct slice line = slice_cut(&hosts, '\n');
        if (!slice_is(line, old_line)) {
            buf_append(out, line.data, line.size);
            buf_append_text(out, "\n");
        }
    }
    buf_printf(out, OWN_LINE_FORMAT "\n", new_name);
}

static bool rewrite(int file, struct slice contents, struct error *err)
{
    return file_write_at(file, contents.data, contents.size, 0, err) &&
           (ftruncate(file, (off_t)contents.size) == 0 || fail_errno(err, "truncate"));
}

static bool update_files(const char *name, struct error *err)
{
    off_t size = lseek(hosts_file, 0, SEEK_END);
    if (size < 0 || size > HOSTS_MAX_SIZE)
        return fail(err, ERR_LIMIT, "/etc/hosts is missing or too large");
    autofree uint8_t *old = must_alloc((size_t)size);
    if (!file_read_at(hosts_file, old, (size_t)size, 0, err))
        return false;
    autobuf struct buf hosts = {0};
    hosts_rename(&hosts, (struct slice){old, (size_t)size}, current_name, name);
    autofree char *line = must_format("%s\n", name);
    return rewrite(hosts_file, buf_slice(&hosts), err) &&
           rewrite(hostname_file, text_slice(line), err);
}

bool hostname_set(const char *name, struct error *err)
{
    size_t size = strlen(name);
    if (!size || size > HOST_NAME_MAX || strspn(name, NAME_CHARACTERS) != size)
        return fail(err, ERR_INVALID, "\"%s\" is not a host name", name);
    if (text_equal(name, current_name))
        return true;
    if (sethostname(name, size) < 0)
        return fail_errno(err, "set the host name");
    /* Whatever the workload did to these files, it must not keep the sandbox from starting. */
    struct error ignored;
    update_files(name, &ignored);
    text_copy(current_name, sizeof(current_name), name);
    return true;
}

static bool bind_files(struct slice hosts, struct error *err)
{
    autoclose int staging = -1;
    return file_open(AT_FDCWD, STAGING_PATH, O_RDONLY | O_DIRECTORY, &staging, err) &&
           file_create(staging, "hosts", 0644, &hosts_file, err) &&
           file_create(staging, "hostname", 0644, &hostname_file, err) &&
           rewrite(hosts_file, hosts, err) && folder_make_all("/etc", 0755, err) &&
           root_bind(staging, "hosts", "/etc/hosts", err) &&
           root_bind(staging, "hostname", "/etc/hostname", err);
}

bool hostname_open(struct error *err)
{
    autobuf struct buf template = {0};
    if (!files_read("/etc/hosts", HOSTS_MAX_SIZE / 2, &template, err))
        buf_clear(&template);
    autobuf struct buf hosts = {0};
    if (!strstr(buf_text(&template), "localhost"))
        buf_append_text(&hosts, LOCALHOST_LINES);
    buf_append(&hosts, template.data, template.size);

    if (mount("tmpfs", STAGING_PATH, "tmpfs", MS_NOSUID | MS_NODEV, STAGING_OPTIONS) < 0)
        return fail_errno(err, "mount memory for /etc/hosts");
    bool bound = bind_files(buf_slice(&hosts), err);
    umount2(STAGING_PATH, MNT_DETACH);
    return hostname_set(FIRST_NAME, err) && bound;
}
