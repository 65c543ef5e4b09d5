/* The VM in which a build's steps run. No record names it, so a new server destroys it. */
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "control/build/work.h"
#include "control/quota.h"
#include "wire/build.h"
#include "wire/json_command.h"

enum {
    DECISIONS_BATCH = 512,
    REFUSALS_SHOWN_MAX = 8,
    EGRESS_WAIT_MS = 30 * 1000,
    BOUNDS_CHECK_MS = 1000,
};

void workshop_close(struct work *work)
{
    destroy_machine(work->control, work->machine_id);
    struct error refunded_at_the_end;
    if (work->machine_id[0])
        IGNORE(quota_hold_for_build(work->control, &work->build, (struct resources){0},
                                    &refunded_at_the_end));
    work->machine_id[0] = work->machine_state[0] = 0;
    work->decisions_seen = 0;
}

bool workshop_dial(struct work *work, struct guest_link *out, struct error *err)
{
    struct node *node = work->control->node;
    return node->op->dial(node, work->machine_id, out, wait_within(work->wait, GUEST_ANSWER_MS),
                          err);
}

bool workshop_take_layer(struct work *work, int to, struct error *err)
{
    autolink struct guest_link link = {0};
    return workshop_dial(work, &link, err) &&
           (guest_take_layer(link.fd, to, work->control->building.max_size, work->wait, err) ||
            fail_wrap(err, "save the step's files"));
}

bool workshop_open(struct work *work, const struct stage *stage, struct error *err)
{
    if (text_equal(work->machine_state, stage->state))
        return true;
    workshop_close(work);
    const struct resources shape = resources_or(work_resources(work, stage), RESOURCES_USUAL);
    /* The template's disk_mib is for what a sandbox writes, which may be far less. */
    struct tenancy tenancy = {{.vcpus = shape.vcpus,
                               .memory_mib = shape.memory_mib,
                               .disk_mib = MAX_OF(shape.disk_mib, (uint32_t)DISK_DEFAULT_MIB)},
                              "build"};
    if (!stage_flatten(work, stage, tenancy.spec.rootfs, err) ||
        !quota_hold_for_build(work->control, &work->build, shape, err))
        return false;
    build_log_say(&work->log, LINE_NOTE, "starting a VM with %u vCPU and %u MiB", shape.vcpus,
                  shape.memory_mib);
    struct node *node = work->control->node;
    char id[ID_SIZE];
    for (int64_t since = 0; !node->op->create(node, &tenancy, id, work->wait, err);)
        if (!work_await_room(work, &since, err))
            return false;
    text_copy(work->machine_id, ID_SIZE, id);
    text_copy(work->machine_state, DIGEST_SIZE, stage->state);
    return workshop_take_layer(work, -1, err);
}

/* For each command anew, so that it gets the secrets as they are then. */
static bool open_network(struct work *work, struct error *err)
{
    struct node *node = work->control->node;
    autowipe struct buf egress = {0};
    return build_options_egress(work->control, &work->build, &egress, err) &&
           node->op->set_egress(node, work->machine_id, buf_slice(&egress),
                                wait_within(work->wait, EGRESS_WAIT_MS), err);
}

/* No operation reaches a build's VM, so it looks for a change of the bounds itself. */
static bool follow_bounds(struct work *work, json_t **in_force, struct error *err)
{
    json_auto_t *bounds = NULL;
    if (!egress_find_bounds(work->control, work->build.org_id, &bounds, err))
        return *in_force && err->kind == ERR_UNAVAILABLE;
    if (json_equal(bounds, *in_force))
        return true;
    json_decref(*in_force);
    *in_force = json_incref(bounds);
    return open_network(work, err);
}

static void show_refusal(struct work *work, const json_t *decision, struct names *shown)
{
    const char *verdict = json_text_at(decision, "verdict");
    const char *host =
        json_text_at(decision, json_object_get(decision, "host") ? "host" : "address");
    if (!verdict || !text_equal(verdict, "deny") || !host || names_have(shown, host) ||
        shown->count == REFUSALS_SHOWN_MAX)
        return;
    names_add(shown, host);
    const char *reason = json_text_at(decision, "reason");
    build_log_say(&work->log, LINE_WARNING, "the build's network refused %s (%s)", host,
                  reason ? reason : "");
}

/* A program's own message seldom says that a policy was in its way. */
static void show_refusals(struct work *work)
{
    struct node *node = work->control->node;
    autonames struct names shown = {0};
    struct error ignored;
    for (size_t count = DECISIONS_BATCH; count == DECISIONS_BATCH;) {
        json_auto_t *decisions = NULL;
        if (!node->op->read_decisions(node, work->machine_id, work->decisions_seen, DECISIONS_BATCH,
                                      &decisions, wait_for(0), &ignored))
            return;
        count = wait_sleep(0, work->wait, &ignored) ? json_array_size(decisions) : 0;
        for (size_t i = 0; i < count; i++) {
            const json_t *decision = json_array_get(decisions, i);
            work->decisions_seen = (uint64_t)json_integer_value(json_object_get(decision, "seq"));
            show_refusal(work, decision, &shown);
        }
    }
}

static bool follow(struct work *work, const json_t *command, struct process_exit *out,
                   struct error *err)
{
    autojsoncommand struct json_command parsed = {0};
    json_command_read(command, &parsed);
    autolink struct guest_link link = {0};
    autostream struct process_stream stream = {0};
    json_auto_t *bounds = NULL;
    if (!follow_bounds(work, &bounds, err) || !workshop_dial(work, &link, err) ||
        !process_try(link.fd, &parsed.spec, &stream, wait_within(work->wait, GUEST_SPAWN_MS), err))
        return false;
    do {
        const struct wait turn = wait_within(work->wait, BOUNDS_CHECK_MS);
        struct process_event event;
        while (wait_sleep(0, turn, err) && process_next(&stream, &event, turn, err)) {
            if (event.type == PROCESS_EVENT_EXITED) {
                *out = event.exit;
                return true;
            }
            if (event.type != PROCESS_EVENT_GAP)
                build_log_output(&work->log, event.type == PROCESS_EVENT_STDERR, event.data);
        }
    } while (err->kind == ERR_TIMEOUT && clock_steady_ms() < work->wait.deadline_ms &&
             follow_bounds(work, &bounds, err));
    return err->kind == ERR_CLOSED && fail(err, ERR_CLOSED, "the build's VM ended");
}

bool workshop_run(struct work *work, const json_t *command, struct error *err)
{
    struct process_exit exit = {0};
    bool ended = follow(work, command, &exit, err);
    build_log_end_output(&work->log);
    if (!ended)
        return false;
    autolink struct guest_link link = {0};
    bool quiet = workshop_dial(work, &link, err) && guest_end_workload(link.fd, work->wait, err);
    show_refusals(work);
    if (exit.code)
        return fail(err, ERR_PRECONDITION, "the command ended with status %d%s", exit.code,
                    exit.out_of_memory ? ", as the VM ran out of memory: give the build more" : "");
    return quiet;
}
