/* Lists of sandboxes. */
#include "api/e2b/objects.h"
#include "api/e2b/origin.h"
#include "api/e2b/page.h"
#include "base/clock.h"
#include "base/text.h"

enum {
    UNPAGED_MAX = 5000
};

struct listing {
    struct e2b_page page;
    unsigned states; /* a bit for each e2b_state */
    json_t *metadata;
    int64_t started_after;
    char template_id[TEMPLATE_REFERENCE_SIZE];
    char tag[TEMPLATE_TAG_MAX + 1]; /* "" is any */
};

#define autolisting __attribute__((cleanup(listing_free)))

static void listing_free(struct listing *listing)
{
    e2b_page_free(&listing->page);
    json_decref(listing->metadata);
}

static bool has_metadata(const struct sandbox *sandbox, json_t *wanted)
{
    json_auto_t *metadata = wanted ? e2b_render_metadata(sandbox) : NULL;
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (wanted, key, value)
        if (!json_equal(value, json_object_get(metadata, key)))
            return false;
    return true;
}

static const char *tag_in(const char *reference, const char *fallback)
{
    const char *end = reference + strcspn(reference, ":@");
    return *end == ':' ? end + 1 : fallback;
}

static bool add_if_fitting(void *context, const struct sandbox *sandbox)
{
    struct listing *listing = context;
    char template_id[TEMPLATE_REFERENCE_SIZE];
    e2b_template_id(sandbox, template_id);
    bool fits = listing->states & 1U << e2b_state_of(sandbox) &&
                sandbox->created_at >= listing->started_after &&
                (!listing->template_id[0] || text_equal(listing->template_id, template_id)) &&
                (!listing->tag[0] ||
                 text_equal(listing->tag, tag_in(sandbox->template_reference, "latest"))) &&
                has_metadata(sandbox, listing->metadata);
    return !fits || e2b_page_add(&listing->page, sandbox->id, e2b_render_listed(sandbox));
}

/* JavaScript joins the states with commas, and Python may repeat the parameter. */
static bool read_states(struct e2b_call *call, unsigned *out)
{
    const struct url *url = &call->exchange->url;
    for (size_t i = 0; i < url->parameter_count; i++) {
        autofree char *states = must_strdup(url->parameter[i].value);
        char *rest = text_equal(url->parameter[i].key, "state") && states[0] ? states : NULL;
        for (const char *state = NULL; (state = strsep(&rest, ","));) {
            if (!text_equal(state, "running") && !text_equal(state, "paused"))
                return reject(&call->problem, STATUS_BAD_REQUEST,
                              "state must be running, paused, or both with a comma");
            *out |= 1U << (text_equal(state, "paused") ? E2B_PAUSED : E2B_RUNNING);
        }
    }
    *out = *out ? *out : 1U << E2B_RUNNING | 1U << E2B_PAUSED;
    return true;
}

static bool read_template(struct e2b_call *call, struct listing *out)
{
    struct sandbox like = {0};
    if (!e2b_query(call, "template"))
        return true;
    if (!e2b_resolve(call, e2b_query(call, "template"), like.template_reference))
        return false;
    if (id_valid(like.template_reference, CHECKPOINT_ID_PREFIX))
        text_copy(like.checkpoint_id, ID_SIZE, like.template_reference);
    e2b_template_id(&like, out->template_id);
    text_copy(out->tag, sizeof(out->tag), tag_in(like.template_reference, ""));
    return true;
}

static bool gather(struct e2b_call *call, struct listing *listing, bool ascending)
{
    const char *after = listing->page.after;
    const char *metadata = e2b_query(call, "metadata");
    const struct sandbox_filter filter = {.before_id = !ascending && after[0] ? after : NULL,
                                          .after_id = ascending ? after : NULL,
                                          .limit = INT64_MAX};
    return (!metadata || e2b_parse_metadata(metadata, &listing->metadata, &call->problem)) &&
           control_list_sandboxes(call->control, &call->caller, &filter, add_if_fitting, listing,
                                  &call->problem.why.error);
}

static bool list_paged(struct e2b_call *call)
{
    autolisting struct listing listing = {0};
    const char *order = e2b_query(call, "order"), *started_after = e2b_query(call, "startedAfter");
    bool ascending = order && text_equal(order, "asc");
    if (order && !ascending && !text_equal(order, "desc"))
        return reject(&call->problem, STATUS_BAD_REQUEST, "order must be asc or desc");
    if (started_after && !clock_parse(started_after, &listing.started_after))
        return reject(&call->problem, STATUS_BAD_REQUEST,
                      "startedAfter must be a time such as 2030-01-31T12:00:00Z");
    return e2b_page_open(call, ascending ? "oldest sandboxes" : "sandboxes", &listing.page) &&
           read_states(call, &listing.states) && read_template(call, &listing) &&
           gather(call, &listing, ascending) && e2b_page_respond(call, &listing.page);
}

static bool list_running(struct e2b_call *call)
{
    autolisting struct listing listing = {.page.limit = UNPAGED_MAX, .states = 1U << E2B_RUNNING};
    return gather(call, &listing, false) &&
           (!listing.page.more ||
            reject(&call->problem, STATUS_BAD_REQUEST,
                   "more than %d sandboxes fit: GET /v2/sandboxes has pages", UNPAGED_MAX)) &&
           e2b_page_respond(call, &listing.page);
}

static bool list_metrics(struct e2b_call *call)
{
    return reject_unsupported(&call->problem,
                              "asking for the metrics of several sandboxes at once");
}

const struct e2b_route e2b_list_routes[] = {
    {"GET", "/sandboxes", list_running},
    {"GET", "/v2/sandboxes", list_paged},
    {"GET", "/sandboxes/metrics", list_metrics},
    {0},
};
