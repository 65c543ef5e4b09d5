/* The calls of agent.h that are about the guest as a whole. */
#include "wire/agent.h"

#include "base/clock.h"
#include "base/id.h"
#include "wire/agent_call.h"

enum {
    WARM_UP_TIMEOUT_MS = 60 * 1000,
};

bool agent_activate(int fd, const struct agent_activation *activation, struct wait wait,
                    struct error *err)
{
    /* Connecting can take long, and the time should be fresh. */
    if (!wait_fd(fd, POLLOUT, wait, err))
        return false;
    uint8_t entropy[AGENT_ENTROPY_SIZE];
    random_fill(entropy, sizeof(entropy));

    autobuf struct buf request = {0};
    wire_begin(&request, AGENT_ACTIVATE);
    wire_put_bytes(&request, AGENT_TAG_ENTROPY, (struct slice){entropy, sizeof(entropy)});
    wire_put_number(&request, AGENT_TAG_CLOCK_NS, (uint64_t)clock_wall_ns());
    wire_put_text(&request, AGENT_TAG_HOSTNAME, activation->hostname);
    wire_put_number(&request, AGENT_TAG_DISK_MIB, activation->disk_mib);
    wire_put_number(&request, AGENT_TAG_RESTORED, activation->restored);
    wire_put_number(&request, AGENT_TAG_NEW_GATEWAY, activation->new_gateway);
    return agent_call(fd, &request, wait, err);
}

bool agent_trust(int fd, const struct agent_trust *trust, struct wait wait, struct error *err)
{
    autobuf struct buf request = {0};
    wire_begin(&request, AGENT_TRUST);
    wire_put_bytes(&request, AGENT_TAG_ROOT_CERTIFICATE, trust->root);
    wire_put_number(&request, AGENT_TAG_SUBJECT_HASH, trust->subject_hash);
    wire_put_bytes(&request, AGENT_TAG_PUBLIC_ROOTS, trust->public_roots);
    return agent_call(fd, &request, wait, err);
}

bool agent_freeze(int fd, struct wait wait, struct error *err)
{
    autobuf struct buf request = {0};
    wire_begin(&request, AGENT_FREEZE);
    return agent_call(fd, &request, wait, err);
}

bool agent_measure(int fd, struct agent_stats *out, struct wait wait, struct error *err)
{
    autobuf struct buf request = {0};
    wire_begin(&request, AGENT_MEASURE);
    autoinbox struct wire_inbox inbox = {0};
    struct wire_message reply;
    return agent_send(fd, &request, wait, err) && agent_receive(fd, &inbox, &reply, wait, err) &&
           agent_decode_reply(&reply, err) && agent_decode_stats(&reply, out, err);
}

/* basename stands for any small program: it loads libc and the locale, and prints. */
#define WARM_UP_SPAWN_SCRIPT "basename /warm; echo up >&2"

bool agent_warm_up(int fd, enum warm_up depth, struct wait wait, struct error *err)
{
    static const char *const scripts[] = {
        [WARM_UP_SPAWN] = WARM_UP_SPAWN_SCRIPT,
        [WARM_UP_TEMPLATE] = WARM_UP_SPAWN_SCRIPT "; bash -c :; python3 -B -c pass",
    };
    return agent_run_script(fd, scripts[depth], "65534:65534", wait, err);
}

bool agent_run_script(int fd, const char *script, const char *user, struct wait wait,
                      struct error *err)
{
    const struct process_spec spec = {
        .argv = (const char *const[]){"sh", "-c", script, NULL},
        .env = (const char *const[]){"LANG=C.UTF-8", NULL},
        .user = user,
        .timeout_ms = WARM_UP_TIMEOUT_MS,
    };
    autostream struct process_stream stream = {0};
    if (!process_try(fd, &spec, &stream, wait, err))
        return err->kind == ERR_NOT_FOUND || err->kind == ERR_DENIED || err->kind == ERR_INVALID;
    struct process_event event;
    while (process_next(&stream, &event, wait, err))
        if (event.type == PROCESS_EVENT_EXITED)
            return true;
    return false;
}
