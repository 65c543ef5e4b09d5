#include "guest/activation.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "guest/cgroup.h"
#include "guest/disks.h"
#include "guest/drafts.h"
#include "guest/egress_reset.h"
#include "guest/hostname.h"

#include <limits.h>
#include <linux/random.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>

enum {
    /* A task that sleeps in the kernel cannot freeze, but it will before it runs its own code. */
    FREEZE_WAIT_MS = 2000,
    /* What is not flushed by then is still in the captured memory. */
    FREEZE_AND_FLUSH_MS = 10000,
};

/* Opened at boot, as the workload may change /dev. */
static int random_device = -1;

bool activation_open(struct error *err)
{
    return file_open(AT_FDCWD, "/dev/urandom", O_WRONLY, &random_device, err);
}

/* Adding entropy alone would not change what the generator gives until its next reseed. */
static bool reseed(struct slice entropy, struct error *err)
{
    struct {
        int bits, size;
        uint8_t bytes[AGENT_ENTROPY_SIZE];
    } pool = {AGENT_ENTROPY_SIZE * CHAR_BIT, AGENT_ENTROPY_SIZE};
    if (entropy.size < sizeof(pool.bytes))
        return fail(err, ERR_INVALID, "the random seed is too short");
    memcpy(pool.bytes, entropy.data, sizeof(pool.bytes));
    return (ioctl(random_device, RNDADDENTROPY, &pool) == 0 &&
            ioctl(random_device, RNDRESEEDCRNG) == 0) ||
           fail_errno(err, "reseed the random generator");
}

static bool set_clock(uint64_t wall_ns, struct error *err)
{
    const struct timespec now = {(time_t)(wall_ns / NS_PER_SECOND),
                                 (long)(wall_ns % NS_PER_SECOND)};
    return clock_settime(CLOCK_REALTIME, &now) == 0 || fail_errno(err, "set the clock");
}

static bool set_hostname(const struct wire_message *request, struct error *err)
{
    if (!wire_has(request, AGENT_TAG_HOSTNAME))
        return true;
    char name[HOST_NAME_MAX + 1];
    if (!wire_text(request, AGENT_TAG_HOSTNAME, name, sizeof(name)))
        return fail(err, ERR_INVALID, "a host name has at most %d characters", HOST_NAME_MAX);
    return hostname_set(name, err);
}

void handle_activate(struct connection *connection, const struct wire_message *request)
{
    struct error err, no_reset;
    /* First, since the clock stays behind by as long as all before this took. */
    bool has_clock = set_clock(wire_number(request, AGENT_TAG_CLOCK_NS), &err);
    if (wire_number(request, AGENT_TAG_RESTORED))
        connections_drop_others(connection);
    uint64_t disk_mib = wire_number(request, AGENT_TAG_DISK_MIB);
    /* Under a kernel that cannot do this, each is reset when it next sends. */
    if (wire_number(request, AGENT_TAG_NEW_GATEWAY) && !egress_reset_connections(&no_reset))
        log_warning("airlock agent: %s", no_reset.text);
    bool fresh = has_clock && reseed(wire_bytes(request, AGENT_TAG_ENTROPY), &err) &&
                 set_hostname(request, &err) && (!disk_mib || disks_grow(disk_mib, &err)) &&
                 cgroups_freeze(false, &err);
    connection_answer(connection, fresh ? NULL : &err);
}

/* A child does the waiting and the flushing, so that the agent can stop waiting for it. */
struct flush {
    struct connection *connection;
    struct child child;
    struct timer deadline;
};

static void flush_free(struct connection *connection)
{
    struct flush *flush = connection->context;
    connection->conversation = NULL;
    child_forget(&flush->child);
    timer_stop(&flush->deadline);
    free(flush);
}

static void flush_answer(struct connection *connection)
{
    flush_free(connection);
    connection_answer(connection, NULL);
}

static void flush_ended(struct child *child, int wait_status)
{
    (void)wait_status;
    flush_answer(OWNER_OF(child, struct flush, child)->connection);
}

static void flush_overdue(struct timer *deadline)
{
    log_warning("airlock agent: the disk was not flushed within %d ms", FREEZE_AND_FLUSH_MS);
    flush_answer(OWNER_OF(deadline, struct flush, deadline)->connection);
}

static bool flush_start(struct connection *connection, struct error *err)
{
    pid_t pid = fork();
    if (pid < 0)
        return fail_errno(err, "start flushing the disk");
    if (pid == 0) {
        cgroups_await_frozen(wait_for(FREEZE_WAIT_MS));
        drafts_note();
        disks_flush();
        _exit(EXIT_SUCCESS);
    }
    static const struct conversation flushing = {.closed = flush_free};
    struct flush *flush = must_alloc(sizeof(*flush));
    *flush = (struct flush){connection, {pid, flush_ended}, {flush_overdue}};
    child_await(&flush->child);
    timer_start(&flush->deadline, FREEZE_AND_FLUSH_MS);
    connection->conversation = &flushing;
    connection->context = flush;
    return true;
}

void handle_freeze(struct connection *connection, const struct wire_message *request)
{
    (void)request;
    struct error err;
    if (!cgroups_freeze(true, &err) || !flush_start(connection, &err))
        connection_answer(connection, &err);
}
