/* Runs the proxy on a thread, while the test plays the guest and the origin. */
#pragma once

#include "unit.h"

#include "base/io.h"
#include "fake_flow.h"
#include "gateway/proxy/proxy.h"

#define RIGGED_TEST(name) cmocka_unit_test_setup_teardown(name, rig_open, rig_close)

enum {
    HANG_MS = 20 * 1000
};

static struct {
    pthread_t thread;
    bool running;
    const char *first_bytes;
    int dialled[2]; /* carries the numbers of origins' descriptors */
} rig;

static void rig_on_dial(int origin_end)
{
    IGNORE(write(rig.dialled[1], &origin_end, sizeof(origin_end)));
}

static void *rig_run(void *unused)
{
    if (fake.flow.carrier == CARRIER_TLS)
        proxy_intercept(&fake.flow, text_slice(rig.first_bytes));
    else
        proxy_plain(&fake.flow, text_slice(rig.first_bytes));
    shutdown(fake.flow.guest, SHUT_RDWR);
    return unused;
}

static int rig_open(void **state)
{
    (void)state;
    fake_open(rig_on_dial);
    open_pair(&rig.dialled[0], &rig.dialled[1]);
    return 0;
}

/* Returns the guest's socket. */
static int rig_start(const char *first_bytes)
{
    rig.first_bytes = first_bytes;
    rig.running = true;
    assert_int_equal(pthread_create(&rig.thread, NULL, rig_run, NULL), 0);
    return fake.guest_end;
}

static void rig_stop(void)
{
    event_raise(fake.flow.cancel_fd);
    if (rig.running)
        pthread_join(rig.thread, NULL);
    rig.running = false;
}

static int rig_close(void **state)
{
    (void)state;
    rig_stop();
    fake_close();
    fd_drop(&rig.dialled[0]);
    fd_drop(&rig.dialled[1]);
    return 0;
}

/* The socket of the next connection that the proxy makes, for the caller to close. */
static int rig_origin(void)
{
    int fd = -1;
    struct error err = {0};
    assert_true(io_read_all(rig.dialled[0], &fd, sizeof(fd), wait_for(HANG_MS), &err));
    return fd;
}
