#include "control/stats.h"

#include "control/internal.h"
#include "control/lifecycle.h"
#include "control/reach.h"

static bool measure(struct control *control, const struct sandbox *sandbox,
                    struct sandbox_stats *out, struct wait wait, struct refusal *why)
{
    if (sandbox->state != SANDBOX_RUNNING)
        return refuse_not_running(why, sandbox->state);
    out->vcpus = sandbox->allocated.vcpus;
    if (reach_measure(control, sandbox, &out->machine, wait_within(wait, GUEST_ANSWER_MS),
                      &why->error))
        return true;
    /* Asking an old agent again would not help. */
    if (why->error.kind == ERR_UNSUPPORTED)
        why->error.kind = ERR_PRECONDITION;
    blame_guest(control, sandbox->org_id, sandbox->id, why);
    enum error_kind kind = why->error.kind;
    if (kind == ERR_TIMEOUT || kind == ERR_CLOSED || kind == ERR_PROTOCOL) {
        why->error.kind = ERR_CONFLICT;
        refusal_set_reason(why, REASON_UNREACHABLE);
    }
    return false;
}

bool control_get_stats(struct control *control, const struct caller *caller, const char *sandbox_id,
                       struct sandbox_stats *out, struct wait wait, struct refusal *why)
{
    autosandbox struct sandbox sandbox = {0};
    return load_sandbox(control, caller->org_id, sandbox_id, &sandbox, &why->error) &&
           measure(control, &sandbox, out, wait, why);
}

void stats_reader_close(struct stats_reader *reader)
{
    watch_drop(&reader->watch);
}

bool control_open_stats(struct control *control, const struct caller *caller,
                        const char *sandbox_id, struct stats_reader *out, struct refusal *why)
{
    autosandbox struct sandbox sandbox = {0};
    out->control = control;
    return load_sandbox(control, caller->org_id, sandbox_id, &sandbox, &why->error) &&
           watch_open(&control->watches, caller->org_id, sandbox_id, &out->watch, &why->error) &&
           watch_claim_stream(out->watch, NULL, why);
}

bool stats_reader_sample(struct stats_reader *reader, struct sandbox_stats *out, bool *sampled,
                         struct wait wait, struct refusal *why)
{
    struct watch *watch = reader->watch;
    autosandbox struct sandbox sandbox = {0};
    *sampled = false;
    *why = (struct refusal){0};
    event_clear(watch->event);
    if (!load_sandbox(reader->control, watch->org_id, watch->sandbox_id, &sandbox, &why->error))
        return false;
    if (lifecycle_arriving(&sandbox))
        return true;
    *sampled = measure(reader->control, &sandbox, out, wait, why);
    /* An operation may have overtaken the question. The next sample shows where that led. */
    struct error unchanged;
    return *sampled || watch_wait(watch, wait_for(0), &unchanged);
}
