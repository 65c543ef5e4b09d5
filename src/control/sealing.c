/*
 * Sealed text in a policy's header rules. It lives in the policy, so it goes wherever that goes,
 * and ends with it. It opens only for the organisation, host and header that it was sealed for.
 */
#include "base/text.h"
#include "control/egress.h"
#include "control/internal.h"
#include "gateway/policy.h"

/* A record to seal it with. It has no id, so it cannot be taken for a stored secret's. */
static struct stored_secret record_for(const char *org_id, const struct part *part)
{
    struct stored_secret record = {.hosts = json_pack("[ss]", part->host, part->header)};
    text_copy(record.org_id, ID_SIZE, org_id);
    return record;
}

static bool seal_part(const struct vault *vault, struct stored_secret *record,
                      const struct part *part, struct error *err)
{
    if (!part->text)
        return true;
    if (!vault_seal(vault, record, text_slice(part->text), err))
        return false;
    json_object_set(part->json, "sealed", json_object_get(record->sealed, "box"));
    json_object_del(part->json, "text");
    return true;
}

static bool unseal_part(const struct vault *vault, struct stored_secret *record,
                        const struct part *part, struct error *err)
{
    json_t *text = NULL;
    if (!part->sealed)
        return true;
    record->sealed = json_pack("{ss}", "box", part->sealed);
    if (!vault_unseal(vault, record, &text, err))
        return fail(err, ERR_PRECONDITION,
                    "the sealed text of %s for %s does not open: it is for another host or header, "
                    "or the server's " VAULT_KEY_FILE " has changed",
                    part->header, part->host);
    json_object_set_new(part->json, "text", text);
    json_object_del(part->json, "sealed");
    return true;
}

static bool convert(const struct vault *vault, const char *org_id, const json_t *policy, bool seal,
                    json_t **out, struct error *err)
{
    autopolicy struct policy copy = {0};
    if (!policy_parse(policy, &copy, NULL, err))
        return false;
    for (size_t i = 0; i < copy.part_count; i++) {
        autostored struct stored_secret record = record_for(org_id, &copy.part[i]);
        if (!(seal ? seal_part : unseal_part)(vault, &record, &copy.part[i], err))
            return false;
    }
    *out = json_incref(copy.json);
    return true;
}

bool control_seal_policy(const struct control *control, const char *org_id, const json_t *policy,
                         json_t **out, struct error *err)
{
    return convert(&control->vault, org_id, policy, true, out, err);
}

bool control_unseal_policy(const struct control *control, const char *org_id, const json_t *policy,
                           json_t **out, struct error *err)
{
    return convert(&control->vault, org_id, policy, false, out, err);
}

bool egress_check_sealed(const struct control *control, const char *org_id, const json_t *policy,
                         struct refusal *why)
{
    json_auto_t *opened = NULL;
    if (!json_object_get(policy, HEADER_RULES) ||
        control_unseal_policy(control, org_id, policy, &opened, &why->error))
        return true;
    why->error.kind = ERR_INVALID;
    why->field = "network_policy." HEADER_RULES;
    return false;
}
