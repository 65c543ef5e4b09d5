/* The secret store. A rotation is delivered to each sandbox that uses the secret. */
#include "base/clock.h"
#include "base/text.h"
#include "control/deliveries.h"
#include "control/egress.h"
#include "control/submit.h"

#include <ctype.h>

enum {
    REQUEST_ID_MAX = 256
};

static struct slice value_of(const struct secret_request *request)
{
    return (struct slice){(const uint8_t *)json_string_value(request->value),
                          json_string_length(request->value)};
}

static bool check_value(struct slice value, struct refusal *why)
{
    if (value.size == 0 || value.size > SECRET_VALUE_MAX)
        return refuse_field(why, "value", "value must have 1 to %d bytes", SECRET_VALUE_MAX);
    for (size_t i = 0; i < value.size; i++)
        if (iscntrl(value.data[i]))
            return refuse_field(why, "value",
                                "value holds a line break or another control character, which an "
                                "HTTP header cannot carry");
    return (value.data[0] != ' ' && value.data[value.size - 1] != ' ') ||
           refuse_field(why, "value",
                        "value starts or ends with a space, which an HTTP header would lose");
}

static bool check_secret_metadata(json_t *metadata, struct refusal *why)
{
    const char *key = NULL;
    json_t *value = NULL;
    size_t total = 0;
    bool fits = json_object_size(metadata) <= SECRET_METADATA_MAX;
    json_object_foreach (metadata, key, value) {
        fits &= strlen(key) <= SECRET_METADATA_KEY_MAX &&
                json_string_length(value) <= SECRET_METADATA_VALUE_MAX;
        total += strlen(key) + json_string_length(value);
    }
    return (fits && total <= SECRET_METADATA_TOTAL_MAX) ||
           refuse_field(
               why, "metadata",
               "metadata takes up to %d entries, of %d bytes a key, %d a value and %d in all",
               SECRET_METADATA_MAX, SECRET_METADATA_KEY_MAX, SECRET_METADATA_VALUE_MAX,
               SECRET_METADATA_TOTAL_MAX);
}

bool secret_name_valid(const char *name)
{
    for (const char *at = name; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr("_-.", *at))
            return false;
    return (isalpha((unsigned char)name[0]) || name[0] == '_') && strlen(name) <= SECRET_NAME_MAX &&
           !id_valid(name, "");
}

static bool check_creation(const struct secret_request *request, struct refusal *why)
{
    const char *id = request->request_id;
    if (id && (!id[0] || strlen(id) > REQUEST_ID_MAX))
        return refuse_field(why, "request_id", "request_id must have 1 to %d bytes",
                            REQUEST_ID_MAX);
    if (request->name && !secret_name_valid(request->name))
        return refuse_field(why, "name", SECRET_NAME_RULE);
    return check_value(value_of(request), why) && check_secret_metadata(request->metadata, why);
}

static struct request_key key_for(const struct vault *vault, const struct secret_request *request,
                                  const struct stored_secret *draft)
{
    autofree char *scoped = must_format("secret\n%s", request->request_id);
    json_auto_t *asked = json_pack("[sssOO]", draft->org_id, request->request_id, draft->name,
                                   draft->hosts, request->value);
    autowipe struct buf text = {0};
    json_append_secret(&text, asked);
    struct request_key key;
    digest_bytes(key.key, text_slice(scoped));
    vault_digest(vault, buf_slice(&text), key.request);
    return key;
}

static bool recall_secret(struct transaction *tx, const char *org_id, const char *id,
                          struct stored_secret *out, struct refusal *why)
{
    return store_get_secret(tx, org_id, id, out, &why->error) ||
           (why->error.kind == ERR_NOT_FOUND &&
            fail(&why->error, ERR_CONFLICT,
                 "the secret that this request_id made has been deleted; use a new request_id"));
}

static bool check_name_is_free(struct transaction *tx, const struct stored_secret *draft,
                               struct refusal *why)
{
    autostored struct stored_secret other = {0};
    if (!store_get_secret(tx, draft->org_id, draft->name, &other, &why->error))
        return why->error.kind == ERR_NOT_FOUND;
    return refuse(why, ERR_CONFLICT, REASON_NAME_TAKEN, "there is already a secret named %s",
                  draft->name);
}

/* `earlier_id` is the secret that this request has made before, or "". */
static bool claim_request_id(struct control *control, struct transaction *tx,
                             const struct secret_request *request,
                             const struct stored_secret *secret, char earlier_id[ID_SIZE],
                             struct refusal *why)
{
    struct error *err = &why->error;
    const struct request_key key = key_for(&control->vault, request, secret);
    if (!key_recall(tx, secret->org_id, &key, earlier_id, why))
        return err->kind == ERR_CONFLICT && fail_wrap(err, "request_id");
    return earlier_id[0] ||
           key_remember_until(tx, secret->org_id, &key, secret->id, INT64_MAX, err);
}

static bool record_secret(struct control *control, const struct secret_request *request,
                          struct stored_secret *secret, struct refusal *why)
{
    struct error *err = &why->error;
    char earlier_id[ID_SIZE] = "";
    autorollback struct transaction tx = {0};
    if (!store_begin_for(control->store, ACCESS_PROMISE, secret->org_id, &tx, err) ||
        (request->request_id && !claim_request_id(control, &tx, request, secret, earlier_id, why)))
        return false;
    if (earlier_id[0])
        return recall_secret(&tx, secret->org_id, earlier_id, secret, why);
    return check_name_is_free(&tx, secret, why) &&
           vault_seal(&control->vault, secret, value_of(request), err) &&
           store_put_secret(&tx, secret, err) && store_commit(&tx, err);
}

bool control_create_secret(struct control *control, const struct caller *caller,
                           const struct secret_request *request, struct stored_secret *out,
                           struct refusal *why)
{
    if (!check_creation(request, why) || !egress_normal_hosts(request->hosts, &out->hosts, why))
        return false;
    id_new(out->id, "");
    text_copy(out->org_id, ID_SIZE, caller->org_id);
    text_copy(out->name, sizeof(out->name), request->name ? request->name : "");
    out->metadata = request->metadata ? json_incref(request->metadata) : json_object();
    out->version = 1;
    out->created_at = out->updated_at = clock_wall_ms();
    return record_secret(control, request, out, why) && store_sync(control->store, &why->error);
}

static bool check_same_hosts(const json_t *asked, const struct stored_secret *secret,
                             struct refusal *why)
{
    json_auto_t *hosts = NULL;
    return !asked || (egress_normal_hosts(asked, &hosts, why) &&
                      (json_equal(hosts, secret->hosts) ||
                       fail(&why->error, ERR_CONFLICT,
                            "a secret's hosts cannot change; remove it and store it again")));
}

static bool record_rotation(struct control *control, const char *org_id, const char *reference,
                            const struct secret_request *request, struct stored_secret *secret,
                            struct deliveries *deliveries, struct refusal *why)
{
    struct error *err = &why->error;
    json_auto_t *users = json_array();
    HOLD(submit_mutex_of(control, org_id));
    autorollback struct transaction tx = {0};
    if (!store_begin_for(control->store, ACCESS_PROMISE, org_id, &tx, err) ||
        !store_get_secret(&tx, org_id, reference, secret, err) ||
        !check_same_hosts(request->hosts, secret, why))
        return false;
    if (request->metadata) {
        json_decref(secret->metadata);
        secret->metadata = json_incref(request->metadata);
    }
    secret->version++;
    secret->updated_at = clock_wall_ms();
    if (!vault_seal(&control->vault, secret, value_of(request), err) ||
        !store_put_secret(&tx, secret, err) || !store_list_secret_users(&tx, secret, users, err) ||
        !deliveries_plan(&tx, org_id, users, deliveries, err) || !store_commit(&tx, err))
        return false;
    deliveries_queue(control, deliveries);
    return true;
}

bool control_rotate_secret(struct control *control, const struct caller *caller,
                           const char *reference, const struct secret_request *request,
                           struct stored_secret *out, struct wait wait, struct refusal *why)
{
    autodeliveries struct deliveries deliveries = {0};
    return check_value(value_of(request), why) && check_secret_metadata(request->metadata, why) &&
           record_rotation(control, caller->org_id, reference, request, out, &deliveries, why) &&
           store_sync(control->store, &why->error) &&
           deliveries_await(control, &deliveries, "the value", wait, &why->error);
}

static bool check_unused(struct transaction *tx, const struct stored_secret *secret,
                         struct refusal *why)
{
    json_auto_t *users = json_array();
    if (!store_list_secret_users(tx, secret, users, &why->error))
        return false;
    size_t count = json_array_size(users);
    return count == 0 ||
           refuse(why, ERR_PRECONDITION, REASON_SECRET_IN_USE,
                  "the secret is in use by %s%s; change the network policy, or delete the sandbox",
                  json_string_value(json_array_get(users, 0)), count > 1 ? " and others" : "");
}

bool control_delete_secret(struct control *control, const struct caller *caller,
                           const char *reference, struct refusal *why)
{
    struct error *err = &why->error;
    autostored struct stored_secret secret = {0};
    autorollback struct transaction tx = {0};
    return store_begin_for(control->store, ACCESS_PROMISE, caller->org_id, &tx, err) &&
           store_get_secret(&tx, caller->org_id, reference, &secret, err) &&
           check_unused(&tx, &secret, why) && store_delete_secret(&tx, &secret, err) &&
           store_commit(&tx, err) && store_sync(control->store, err);
}

bool control_get_secret(struct control *control, const struct caller *caller, const char *reference,
                        struct stored_secret *out, struct error *err)
{
    autorollback struct transaction tx = {0};
    return store_begin(control->store, ACCESS_READ, &tx, err) &&
           store_get_secret(&tx, caller->org_id, reference, out, err);
}

bool control_list_secrets(struct control *control, const struct caller *caller,
                          const char *after_id, size_t limit, secret_visitor *visit, void *context,
                          struct error *err)
{
    autorollback struct transaction tx = {0};
    return store_begin(control->store, ACCESS_READ, &tx, err) &&
           store_list_secrets(&tx, caller->org_id, after_id, limit, visit, context, err);
}
