/* Snapshots, which are our checkpoints. One that was given a name has it as "name:tag". */
#include "api/e2b/objects.h"
#include "api/e2b/origin.h"
#include "api/e2b/page.h"
#include "base/text.h"
#include "control/checkpoints.h"

/* Snapshots and templates share their names, and a snapshot is found first. */
static bool check_name(struct e2b_call *call, const char *text, struct e2b_name *name)
{
    bool is_template = false;
    if (!e2b_parse_name(text, name, &call->problem) ||
        !e2b_is_template(call, name->name, &is_template))
        return false;
    if (name->checkpoint_id[0])
        return reject(&call->problem, STATUS_BAD_REQUEST,
                      "a snapshot's name must not look like an id");
    return !is_template || reject(&call->problem, STATUS_CONFLICT,
                                  "%s is a template: choose another name", name->name);
}

static bool create_snapshot(struct e2b_call *call)
{
    json_auto_t *body = NULL;
    autosandbox struct sandbox sandbox = {0};
    const struct submission submission = e2b_submission(call);
    struct checkpoint_request request = {.memory = true};
    struct e2b_name name;
    struct operation operation;
    const char *text = "";
    if (!e2b_read_json(call, &body) || !field_text(body, "name", &text, &call->problem) ||
        !field_flag(body, "memory", &request.memory, &call->problem) ||
        !e2b_load_sandbox(call, &sandbox) || (text[0] && !check_name(call, text, &name)))
        return false;
    if (text[0]) {
        request.name = name.name;
        request.tag = name.tag[0] ? name.tag : E2B_DEFAULT_TAG;
    }
    if (!control_checkpoint(call->control, &call->caller, sandbox.id, &request, &submission,
                            &operation, &call->problem.why))
        return false;
    call->accepted = !operation_finished(&operation);
    /* Not from its record, which a later one of its name may have replaced already. */
    struct checkpoint taken = {0};
    text_copy(taken.id, ID_SIZE, operation.checkpoint_id);
    if (request.name)
        text_format(taken.name, sizeof(taken.name), "%s:%s", request.name, request.tag);
    return e2b_succeeded(call, &operation) &&
           e2b_respond(call, STATUS_CREATED, e2b_render_snapshot(&taken));
}

struct listing {
    struct e2b_page *page;
    const struct e2b_name *name; /* or NULL */
};

static bool add_if_fitting(void *context, const struct checkpoint *checkpoint)
{
    const struct listing *listing = context;
    return checkpoint->state != CHECKPOINT_READY ||
           (listing->name && !e2b_name_fits(listing->name, checkpoint)) ||
           e2b_page_add(listing->page, checkpoint->id, e2b_render_snapshot(checkpoint));
}

static bool list_snapshots(struct e2b_call *call)
{
    const char *source = e2b_query(call, "sandboxID");
    const char *text = e2b_query(call, "name");
    autoe2bpage struct e2b_page page = {0};
    struct e2b_name name;
    struct listing listing = {&page, text ? &name : NULL};
    if (!e2b_page_open(call, "snapshots", &page) ||
        (listing.name && !e2b_parse_name(text, &name, &call->problem)))
        return false;
    /* What is no id becomes "", which no snapshot has as its source. */
    char source_id[ID_SIZE];
    struct checkpoint_filter filter = {page.after[0] ? page.after : NULL, .limit = INT64_MAX};
    if (source) {
        id_expand(source, SANDBOX_ID_PREFIX, source_id);
        filter.sandbox_id = source_id;
    }
    return control_list_checkpoints(call->control, &call->caller, &filter, add_if_fitting, &listing,
                                    &call->problem.why.error) &&
           e2b_page_respond(call, &page);
}

const struct e2b_route e2b_snapshot_routes[] = {
    {"POST", "/sandboxes/{sandbox}/snapshots", create_snapshot},
    {"GET", "/snapshots", list_snapshots},
    {0},
};
