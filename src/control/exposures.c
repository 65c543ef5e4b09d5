#include "control/exposures.h"

#include "base/clock.h"
#include "base/text.h"
#include "control/internal.h"
#include "control/template.h"

#define PORT_VARIABLE "${PORT}"
#define INTERPRETER_VARIABLE "AIRLOCK_CODE_INTERPRETER"
#define WITHHELD_KEY "withheld_ports"

/* Leaves `*exposure` as it is if there is none. */
static bool find_exposure(struct transaction *tx, const char *sandbox_id, struct exposure *exposure,
                          struct error *err)
{
    return store_get_exposure(tx, sandbox_id, exposure->port, exposure, err) ||
           err->kind == ERR_NOT_FOUND;
}

/* Closed ones make way, unless it is they that keep the ingress from showing their ports. */
static bool make_room(struct transaction *tx, const struct sandbox *sandbox, struct error *err)
{
    int64_t count = 0;
    if (!store_count_exposures(tx, sandbox->id, &count, err))
        return false;
    if (count >= EXPOSURES_MAX && ingress_of(sandbox).visibility == VISIBILITY_NONE &&
        (!store_delete_closed_exposures(tx, sandbox->id, err) ||
         !store_count_exposures(tx, sandbox->id, &count, err)))
        return false;
    return count < EXPOSURES_MAX ||
           fail(err, ERR_PRECONDITION, "a sandbox has at most %d exposures", EXPOSURES_MAX);
}

static bool revise(struct transaction *tx, const struct sandbox *sandbox,
                   enum visibility visibility, struct exposure *exposure, struct refusal *why)
{
    if (!check_changeable(sandbox, why))
        return false;
    exposure->updated_at = clock_wall_ms();
    if (!exposure->created_at) {
        exposure->created_at = exposure->updated_at;
        if (!make_room(tx, sandbox, &why->error))
            return false;
    }
    exposure->is_open = visibility != VISIBILITY_NONE;
    if (exposure->is_open)
        exposure->is_public = visibility == VISIBILITY_PUBLIC;
    return store_put_exposure(tx, sandbox->id, exposure, &why->error);
}

bool control_expose(struct control *control, const struct caller *caller, const char *sandbox_id,
                    uint16_t port, enum visibility visibility, const struct request_key *key,
                    struct exposure *out, struct refusal *why)
{
    struct error *err = &why->error;
    char earlier_id[ID_SIZE];
    autosandbox struct sandbox sandbox = {0};
    autorollback struct transaction tx = {0};
    *out = (struct exposure){.port = port};
    if (!store_begin_for(control->store, ACCESS_PROMISE, caller->org_id, &tx, err) ||
        !key_recall(&tx, caller->org_id, key, earlier_id, why) ||
        !store_get_sandbox(&tx, caller->org_id, sandbox_id, &sandbox, err) ||
        !find_exposure(&tx, sandbox_id, out, err))
        return false;
    if (!earlier_id[0] && (!revise(&tx, &sandbox, visibility, out, why) ||
                           !key_remember(&tx, caller->org_id, key, sandbox_id, err)))
        return false;
    /* A repeat may find that its exposure, closed since, has made way. */
    if (!out->created_at)
        out->created_at = out->updated_at = clock_wall_ms();
    if (!store_commit(&tx, err))
        return false;
    watches_notify(&control->watches, sandbox_id);
    return store_sync(control->store, err);
}

bool control_list_exposures(struct control *control, const struct caller *caller,
                            const char *sandbox_id, struct exposures *out, struct error *err)
{
    autosandbox struct sandbox sandbox = {0};
    autorollback struct transaction tx = {0};
    return store_begin(control->store, ACCESS_READ, &tx, err) &&
           store_get_sandbox(&tx, caller->org_id, sandbox_id, &sandbox, err) &&
           store_list_exposures(&tx, sandbox_id, out, err);
}

bool exposures_bequeath(struct transaction *tx, const char *sandbox_id, json_t *heritage,
                        struct error *err)
{
    autofree struct exposures *all = must_alloc(sizeof(*all));
    if (!store_list_exposures(tx, sandbox_id, all, err))
        return false;
    json_t *withheld = json_array();
    for (const struct exposure *each = all->item; each < all->item + all->count; each++)
        if (!each->is_open || !each->is_public)
            json_array_append_new(withheld,
                                  json_pack("{si sb}", "port", each->port, "open", each->is_open));
    json_object_set_new(heritage, WITHHELD_KEY, withheld);
    return true;
}

bool exposures_inherit(struct transaction *tx, const struct sandbox *heir, const json_t *heritage,
                       struct error *err)
{
    /* With every port closed already, a private exposure would open one. */
    if (ingress_of(heir).visibility == VISIBILITY_NONE)
        return true;
    const json_t *withheld = json_object_get(heritage, WITHHELD_KEY);
    for (size_t i = 0; i < json_array_size(withheld); i++) {
        const json_t *each = json_array_get(withheld, i);
        const struct exposure exposure = {
            .port = (uint16_t)json_integer_value(json_object_get(each, "port")),
            .is_open = json_is_true(json_object_get(each, "open")),
            .created_at = heir->created_at,
            .updated_at = heir->created_at,
        };
        if (!store_put_exposure(tx, heir->id, &exposure, err))
            return false;
    }
    return true;
}

static void apply_ingress(const struct ingress *ingress, uint16_t port, struct port_rule *rule)
{
    rule->visibility = ingress->visibility;
    for (size_t i = 0; i < ingress->tls_port_count; i++)
        rule->speaks_tls |= ingress->tls_port[i] == port;
    autobuf struct buf host = {0};
    const char *rest = ingress->host;
    for (const char *at = NULL; (at = strstr(rest, PORT_VARIABLE));
         rest = at + strlen(PORT_VARIABLE))
        buf_printf(&host, "%.*s%u", (int)(at - rest), rest, port);
    text_format(rule->host, sizeof(rule->host), "%s%s", buf_text(&host), rest);
}

/* By a variable, since templates that are built on this one inherit those. */
static bool find_interpreter(struct transaction *tx, const struct sandbox *sandbox, bool *found,
                             struct error *err)
{
    automanifest struct manifest manifest = {0};
    if (sandbox->template_digest[0] &&
        !template_load(tx, sandbox->org_id, sandbox->template_digest, &manifest, err))
        return false;
    const char *value = json_text_at(manifest.env, INTERPRETER_VARIABLE);
    *found = value && value[0];
    return true;
}

bool control_port_rule(struct control *control, const char *sandbox_id, uint16_t port,
                       struct port_rule *out, struct error *err)
{
    struct exposure exposure = {.port = port};
    autosandbox struct sandbox sandbox = {0};
    autorollback struct transaction tx = {0};
    if (!store_begin(control->store, ACCESS_READ, &tx, err) ||
        !store_find_sandbox(&tx, sandbox_id, &sandbox, err) ||
        !find_exposure(&tx, sandbox_id, &exposure, err))
        return false;
    const struct ingress ingress = ingress_of(&sandbox);
    *out = (struct port_rule){0};
    text_copy(out->owner.org_id, ID_SIZE, sandbox.org_id);
    apply_ingress(&ingress, port, out);
    if (exposure.is_open)
        out->visibility = exposure.is_public ? VISIBILITY_PUBLIC : VISIBILITY_PRIVATE;
    else if (exposure.created_at)
        out->visibility = VISIBILITY_NONE;
    return port != INTERPRETER_PORT || find_interpreter(&tx, &sandbox, &out->runs_code, err);
}
