/* The routes that open and close a sandbox's ports. */
#include "api/address.h"
#include "api/fields.h"
#include "api/native/call.h"
#include "api/render.h"
#include "control/entry.h"
#include "control/exposures.h"

/* An exposure holds from its commit on, so it is never pending, and there is no bridge to fail. */
static json_t *render_exposure(const struct call *call, const struct exposure *exposure)
{
    const struct api_settings *settings = call->native->settings;
    char label[ID_SIZE];
    char token[TOKEN_SIZE];
    id_compact(call->sandbox_id, label);
    control_entry_token(call->control, call->sandbox_id, ENTRY_TRAFFIC, token);
    autofree char *url = must_format("%s://%u-%s.%s", settings->data_scheme, exposure->port, label,
                                     settings->domain);
    bool shows_token =
        exposure->is_open && !exposure->is_public && call->caller.role >= ROLE_MEMBER;
    return json_pack(
        "{si ss ss ss ss sn sn sn so so so ss? ss?}", "port", exposure->port, "protocol", "tcp",
        "visibility",
        visibility_names[exposure->is_public ? VISIBILITY_PUBLIC : VISIBILITY_PRIVATE],
        "desired_state", exposure->is_open ? "open" : "closed", "apply_state", "applied",
        "last_error", "last_bridge_status", "last_applied_bridge_generation", "last_observed_at",
        render_time(exposure->updated_at), "created_at", render_time(exposure->created_at),
        "updated_at", render_time(exposure->updated_at), "url", exposure->is_open ? url : NULL,
        "token", shows_token ? token : NULL);
}

static bool list_ports(struct call *call)
{
    autofree struct exposures *all = must_alloc(sizeof(*all));
    if (!control_list_exposures(call->control, &call->caller, call->sandbox_id, all,
                                &call->problem.why.error))
        return false;
    json_t *list = json_array();
    for (size_t i = 0; i < all->count; i++)
        json_array_append_new(list, render_exposure(call, &all->item[i]));
    return call_respond(call, STATUS_OK, json_pack("{so}", "exposures", list));
}

static bool read_request(struct call *call, json_t **body)
{
    static const char *const protocols[] = {"tcp", NULL};
    int protocol = 0;
    if (!call_read_optional_json(call, body))
        return false;
    if (!json_is_object(*body))
        return reject(&call->problem, STATUS_BAD_SHAPE, "the body must be an object");
    return field_choice(*body, "protocol", protocols, &protocol, &call->problem);
}

static bool expose(struct call *call, enum visibility visibility)
{
    json_auto_t *request = json_pack("[is]", call->port, visibility_names[visibility]);
    const struct request_key key = call_key(call, request);
    struct exposure exposure;
    return control_expose(call->control, &call->caller, call->sandbox_id, call->port, visibility,
                          &key, &exposure, &call->problem.why) &&
           call_respond(call, STATUS_OK,
                        json_pack("{so}", "exposure", render_exposure(call, &exposure)));
}

static bool open_port(struct call *call)
{
    static const char *const visibilities[] = {"private", "public", NULL};
    json_auto_t *body = NULL;
    int is_public = 0;
    if (!read_request(call, &body) ||
        !field_choice(body, "visibility", visibilities, &is_public, &call->problem))
        return false;
    if (call->port == ENVD_PORT)
        return reject(&call->problem, STATUS_BAD_REQUEST,
                      "the address of port %d is taken by E2B's commands and files: use another "
                      "port, or a port session",
                      ENVD_PORT);
    return expose(call, is_public ? VISIBILITY_PUBLIC : VISIBILITY_PRIVATE);
}

static bool close_port(struct call *call)
{
    json_auto_t *body = NULL;
    return read_request(call, &body) && expose(call, VISIBILITY_NONE);
}

const struct route port_routes[] = {
    {"GET", SANDBOX_PATH "/ports", NULL, list_ports},
    {"POST", SANDBOX_PATH "/ports/{port}/open", NULL, open_port, .needs_key = true},
    {"POST", SANDBOX_PATH "/ports/{port}/close", NULL, close_port, .needs_key = true},
    {0},
};
