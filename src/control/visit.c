#include "control/visit.h"

#include "control/internal.h"
#include "control/reach.h"

bool blame_guest(struct control *control, const char *org_id, const char *sandbox_id,
                 struct refusal *why)
{
    struct error *err = &why->error;
    if (err->kind != ERR_TIMEOUT && err->kind != ERR_CLOSED && err->kind != ERR_PROTOCOL &&
        err->kind != ERR_UNSUPPORTED && err->kind != ERR_SYSTEM)
        return false;
    autosandbox struct sandbox sandbox = {0};
    struct error lookup;
    if (!load_sandbox(control, org_id, sandbox_id, &sandbox, &lookup)) {
        if (lookup.kind == ERR_NOT_FOUND)
            return refuse_not_running(why, SANDBOX_DELETING);
    } else if (sandbox.state != SANDBOX_RUNNING) {
        return refuse_not_running(why, sandbox.state);
    }
    /* Whatever a guest does, it is not a fault of the server's. */
    if (err->kind == ERR_SYSTEM || err->kind == ERR_UNSUPPORTED)
        err->kind = ERR_PROTOCOL;
    return fail_wrap(err, "ask the sandbox's agent");
}

bool visit_failed(const struct visit *visit, struct refusal *why)
{
    if (why->error.kind == ERR_UNSUPPORTED)
        return fail(&why->error, ERR_PRECONDITION,
                    "this sandbox was started by an earlier Airlock, whose agent cannot do that: "
                    "stop and start it, which keeps its files");
    return blame_guest(visit->control, visit->watch->org_id, visit->watch->sandbox_id, why);
}

void visit_end(struct visit *visit)
{
    guest_link_drop(&visit->link);
    access_end(visit->control, &visit->watch);
    manifest_free(&visit->manifest);
    *visit = (struct visit){0};
}

bool load_manifest(struct control *control, const struct sandbox *sandbox, struct manifest *out,
                   struct error *err)
{
    autorollback struct transaction tx = {0};
    return store_begin(control->store, ACCESS_READ, &tx, err) &&
           template_load(&tx, sandbox->org_id, sandbox->template_digest, out, err);
}

bool visit_begin(struct control *control, const struct caller *caller, const char *sandbox_id,
                 bool stream, const char *sole_session_id, struct visit *out, struct wait wait,
                 struct refusal *why)
{
    struct error *err = &why->error;
    autosandbox struct sandbox sandbox = {0};
    out->control = control;
    /* The sandbox must prove to be the caller's before it can count as in use. */
    if (!load_sandbox(control, caller->org_id, sandbox_id, &sandbox, err) ||
        !watch_open(&control->watches, caller->org_id, sandbox_id, &out->watch, err) ||
        (stream && !watch_claim_stream(out->watch, sole_session_id, why)) ||
        !access_begin(control, out->watch, USE_ACCESS, &sandbox, wait, why) ||
        !load_manifest(control, &sandbox, &out->manifest, err))
        return false;
    out->changed_fd = out->watch->event;
    out->wait = wait_within(wait, GUEST_ANSWER_MS);
    return reach_dial(control, &sandbox, out->watch, &out->link, out->wait, why) ||
           blame_guest(control, caller->org_id, sandbox_id, why);
}

bool control_visit(struct control *control, const struct caller *caller, const char *sandbox_id,
                   struct visit *out, struct wait wait, struct refusal *why)
{
    return visit_begin(control, caller, sandbox_id, false, NULL, out, wait, why);
}

bool control_visit_stream(struct control *control, const struct caller *caller,
                          const char *sandbox_id, struct visit *out, struct wait wait,
                          struct refusal *why)
{
    return visit_begin(control, caller, sandbox_id, true, NULL, out, wait, why);
}

struct file_place visit_place(const struct visit *visit, const char *path, const char *user)
{
    return (struct file_place){path, user ? user : visit->manifest.user, visit->manifest.workdir};
}
