#include "node/guest.h"

#include "base/log.h"

enum {
    /* Sized for emulation on a busy host; with KVM each takes a hundredth of this or less. */
    BOOT_TIMEOUT_MS = 180000,
    ACTIVATE_TIMEOUT_MS = 30000,
    /* The agent answers after 10 s whether or not it has flushed, so a later answer is none. */
    FREEZE_TIMEOUT_MS = 9500,
    MEASURE_TIMEOUT_MS = 15000,
    /* The kernel would resend a lost SYN ever more slowly; dialling again finds the agent sooner.
     */
    BOOT_REDIAL_MS = 100,
};

void guest_call_end(struct guest_call *call)
{
    if (call->fleet)
        fleet_hang_up(call->fleet, &call->link);
}

bool guest_call_begin(struct guest_call *call, struct fleet *fleet, const char *machine_id,
                      struct wait wait, struct error *err)
{
    if (!fleet_dial(fleet, machine_id, &call->link, wait, err))
        return false;
    call->fleet = fleet;
    return true;
}

bool guest_await_boot(struct fleet *fleet, const char *machine_id, struct wait wait,
                      struct error *err)
{
    wait = wait_within(wait, BOOT_TIMEOUT_MS);
    /* A slow guest needs longer for its handshake than a quick one, so the patience grows. */
    for (int64_t patience = BOOT_REDIAL_MS;; patience += patience / 16) {
        autocall struct guest_call call = {0};
        if (!guest_call_begin(&call, fleet, machine_id, wait, err))
            return false;
        struct pollfd connection = {.fd = call.link.fd, .events = POLLOUT};
        if (wait_any(&connection, 1, wait_within(wait, patience), err) &&
            connection.revents == POLLOUT)
            return true;
        if (!wait_sleep(connection.revents ? BOOT_REDIAL_MS : 1, wait, err))
            return fail_wrap(err, "wait for the guest to boot");
    }
}

bool guest_activate(struct fleet *fleet, const char *machine_id,
                    const struct agent_activation *activation, struct wait wait, struct error *err)
{
    autocall struct guest_call call = {0};
    wait = wait_within(wait, ACTIVATE_TIMEOUT_MS);
    return guest_call_begin(&call, fleet, machine_id, wait, err) &&
           (agent_activate(call.link.fd, activation, wait, err) ||
            fail_wrap(err, "the guest's agent"));
}

bool guest_warm_up(struct fleet *fleet, const char *machine_id, enum warm_up depth,
                   struct wait wait, struct error *err)
{
    autocall struct guest_call call = {0};
    wait = wait_within(wait, BOOT_TIMEOUT_MS);
    return guest_call_begin(&call, fleet, machine_id, wait, err) &&
           (agent_warm_up(call.link.fd, depth, wait, err) || fail_wrap(err, "warm the guest up"));
}

bool guest_mend_trust(struct fleet *fleet, const char *machine_id, const struct trust *trust,
                      struct wait wait, struct error *err)
{
    autocall struct guest_call call = {0};
    struct agent_trust certificates = trust_for_guest(trust);
    wait = wait_within(wait, BOOT_TIMEOUT_MS);
    if (!guest_call_begin(&call, fleet, machine_id, wait, err))
        return false;
    /* A guest with a strange /etc is still worth running. A dead one fails the next step. */
    if (!agent_trust(call.link.fd, &certificates, wait, err))
        log_warning("%s may not trust intercepted TLS: %s", machine_id, err->text);
    return true;
}

bool guest_trust(struct fleet *fleet, const char *machine_id, const struct trust *trust,
                 struct wait wait, struct error *err)
{
    autocall struct guest_call java = {0};
    wait = wait_within(wait, BOOT_TIMEOUT_MS);
    return guest_mend_trust(fleet, machine_id, trust, wait, err) &&
           guest_call_begin(&java, fleet, machine_id, wait, err) &&
           (agent_run_script(java.link.fd, trust_java_script, NULL, wait, err) ||
            fail_wrap(err, "add the root certificate to Java's"));
}

bool guest_freeze(struct fleet *fleet, const char *machine_id, struct wait wait, struct error *err)
{
    autocall struct guest_call call = {0};
    wait = wait_within(wait, FREEZE_TIMEOUT_MS);
    return guest_call_begin(&call, fleet, machine_id, wait, err) &&
           ((agent_freeze(call.link.fd, wait, err) && wait_sleep(0, wait, err)) ||
            fail_wrap(err, "freeze the guest"));
}

bool guest_measure(struct fleet *fleet, const char *machine_id, struct agent_stats *out,
                   struct wait wait, struct error *err)
{
    autocall struct guest_call call = {0};
    wait = wait_within(wait, MEASURE_TIMEOUT_MS);
    if (!guest_call_begin(&call, fleet, machine_id, wait, err))
        return false;
    return agent_measure(call.link.fd, out, wait, err) ||
           (err->kind == ERR_UNSUPPORTED &&
            fail(err, ERR_UNSUPPORTED,
                 "the sandbox's agent is too old to give stats: a stop and a start renews it"));
}
