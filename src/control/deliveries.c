#include "control/deliveries.h"

#include "base/text.h"
#include "control/submit.h"

struct delivery {
    struct job job;
    bool is_new;
};

void deliveries_free(struct deliveries *deliveries)
{
    free(deliveries->item);
}

static bool plan_delivery(struct transaction *tx, const char *org_id, const char *sandbox_id,
                          struct deliveries *out, struct error *err)
{
    autosandbox struct sandbox sandbox = {0};
    struct operation last = {0};
    size_t backlog = 0;
    if (!store_get_sandbox(tx, org_id, sandbox_id, &sandbox, err) ||
        !store_get_backlog(tx, sandbox_id, &backlog, &last, err))
        return false;
    /* An operation reads the records when it begins. */
    bool is_waiting = backlog && last.state == OPERATION_QUEUED;
    if (backlog ? is_waiting && last.verb == VERB_CREATE
                : sandbox.state != SANDBOX_RUNNING && sandbox.state != SANDBOX_PAUSED)
        return true;
    bool is_new = !is_waiting || last.verb != VERB_UPDATE;
    if (is_new) {
        last = operation_after(&last, &sandbox, VERB_UPDATE);
        if (!store_put_operation(tx, &last, err))
            return false;
    }
    out->item[out->count++] = (struct delivery){job_for(&last), is_new};
    return true;
}

bool deliveries_plan(struct transaction *tx, const char *org_id, const json_t *sandbox_ids,
                     struct deliveries *out, struct error *err)
{
    out->item = must_alloc((json_array_size(sandbox_ids) + 1) * sizeof(*out->item));
    for (size_t i = 0; i < json_array_size(sandbox_ids); i++)
        if (!plan_delivery(tx, org_id, json_string_value(json_array_get(sandbox_ids, i)), out, err))
            return false;
    return true;
}

/* Workers hear of them from the database. */
void deliveries_queue(struct control *control, const struct deliveries *deliveries)
{
    for (size_t i = 0; i < deliveries->count; i++)
        if (deliveries->item[i].is_new && !control->cluster)
            scheduler_add(control->scheduler, &deliveries->item[i].job);
}

static bool await_delivery(struct control *control, const struct job *job, const char *subject,
                           struct wait wait, struct error *err)
{
    struct caller owner = {0};
    struct operation update;
    text_copy(owner.org_id, ID_SIZE, job->org_id);
    if (!control_get_operation(control, &owner, job->operation_id, wait, &update, err))
        return false;
    /* A sandbox that no longer runs has no gateway. */
    if (update.state == OPERATION_SUCCEEDED ||
        text_equal(update.refusal.reason, REASON_NOT_RUNNING))
        return true;
    if (!operation_finished(&update))
        return fail(err, ERR_TIMEOUT, "%s is stored, but still on its way to %s: see %s", subject,
                    job->sandbox_id, update.id);
    return fail(err, update.refusal.error.kind, "%s is stored, but did not reach %s: %s", subject,
                job->sandbox_id, update.refusal.error.text);
}

bool deliveries_await(struct control *control, const struct deliveries *deliveries,
                      const char *subject, struct wait wait, struct error *err)
{
    wait = wait_within(wait, ROTATION_WAIT_MS);
    for (size_t i = 0; i < deliveries->count; i++)
        if (!await_delivery(control, &deliveries->item[i].job, subject, wait, err))
            return false;
    return true;
}
