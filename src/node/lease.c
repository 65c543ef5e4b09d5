#include "node/lease.h"

#include "base/file.h"
#include "node/layout.h"

#include <sys/mman.h>
#include <time.h>

#define BOOT_ID_PATH "/proc/sys/kernel/random/boot_id"

enum {
    BOOT_ID_SIZE = 64
};

/* Wardens outlive an upgrade: only append. */
struct lease_view {
    int64_t until_ms, complement; /* the second shows whether the first is whole */
    char boot_id[BOOT_ID_SIZE];
};

int64_t lease_now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return now.tv_sec * INT64_C(1000) + now.tv_nsec / 1000000;
}

bool lease_open(int *out, struct error *err)
{
    autobuf struct buf boot_id = {0};
    if (!file_read(AT_FDCWD, BOOT_ID_PATH, BOOT_ID_SIZE - 1, &boot_id, err))
        return false;
    struct lease_view found = {0}, ended = {.complement = ~INT64_C(0)};
    text_copy(ended.boot_id, sizeof(ended.boot_id), buf_text(&boot_id));

    /* It is never replaced, since the wardens of an earlier server have it mapped. */
    autoclose int fd = open(LEASE_FILE, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (fd < 0 || pread(fd, &found, sizeof(found), 0) < 0)
        return fail_errno(err, "open " LEASE_FILE);
    if (memcmp(found.boot_id, ended.boot_id, BOOT_ID_SIZE) != 0 &&
        !file_write_at(fd, &ended, sizeof(ended), 0, err))
        return false;
    *out = fd_move(&fd);
    return true;
}

bool lease_write(int fd, int64_t until_ms, struct error *err)
{
    const int64_t both[] = {until_ms, ~until_ms};
    return file_write_at(fd, both, sizeof(both), 0, err) || fail_wrap(err, "extend the lease");
}

bool lease_map(int fd, const struct lease_view **out, struct error *err)
{
    const void *view = mmap(NULL, sizeof(**out), PROT_READ, MAP_SHARED, fd, 0);
    if (view == MAP_FAILED)
        return fail_errno(err, "map the lease");
    *out = view;
    return true;
}

bool lease_read(const struct lease_view *view, int64_t *until_ms)
{
    const volatile struct lease_view *changing = view;
    *until_ms = changing->until_ms;
    return changing->complement == ~*until_ms;
}
