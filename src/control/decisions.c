/* Reading a sandbox's decision log, which its machine keeps. */
#include "control/internal.h"
#include "control/reach.h"

void decision_reader_close(struct decision_reader *reader)
{
    watch_drop(&reader->watch);
}

bool control_open_decisions(struct control *control, const struct caller *caller,
                            const char *sandbox_id, bool follows, struct decision_reader *out,
                            struct refusal *why)
{
    autosandbox struct sandbox sandbox = {0};
    out->control = control;
    return load_sandbox(control, caller->org_id, sandbox_id, &sandbox, &why->error) &&
           watch_open(&control->watches, caller->org_id, sandbox_id, &out->watch, &why->error) &&
           (!follows || watch_claim_stream(out->watch, NULL, why));
}

bool decision_reader_next(struct decision_reader *reader, size_t limit, json_t **out,
                          struct wait wait, struct error *err)
{
    struct watch *watch = reader->watch;
    autosandbox struct sandbox sandbox = {0};
    if (!load_sandbox(reader->control, watch->org_id, watch->sandbox_id, &sandbox, err))
        return false;
    if (reach_decisions(reader->control, &sandbox, reader->after, limit, out, wait, err)) {
        const json_t *last = json_array_get(*out, json_array_size(*out) - 1);
        if (last)
            reader->after = (uint64_t)json_integer_value(json_object_get(last, "seq"));
        return true;
    }
    if (err->kind != ERR_NOT_FOUND)
        return false;
    /* It has no machine yet, or none any more. */
    if (!watch_wait(watch, wait, err) && err->kind != ERR_TIMEOUT)
        return false;
    *out = json_array();
    return true;
}
