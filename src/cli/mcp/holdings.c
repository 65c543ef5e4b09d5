#include "cli/mcp/holdings.h"

#include "base/text.h"
#include "cli/checkpoints.h"
#include "cli/cli.h"
#include "cli/sandboxes.h"

#include <strings.h>
#include <sys/mman.h>

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

static const struct {
    const char *singular, *plural, *stem, *action, *remover;
} kinds[] = {
    [HOLDING_SANDBOX] = {"sandbox", "sandboxes", "fork", ":fork", "delete_fork"},
    [HOLDING_CHECKPOINT] = {"checkpoint", "checkpoints", "checkpoint", ":checkpoint",
                            "delete_checkpoint"},
};

bool holdings_open(struct holdings *holdings, struct error *err)
{
    size_t count = holdings->max[HOLDING_SANDBOX] + holdings->max[HOLDING_CHECKPOINT];
    void *table = mmap(NULL, count * sizeof(struct holding), PROT_READ | PROT_WRITE,
                       MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (table == MAP_FAILED)
        return fail_errno(err, "map memory");
    pthread_mutex_init(&holdings->lock, NULL);
    holdings->entry = table;
    holdings->count = count;
    text_copy(holdings->entry->handle.name, MCP_NAME_SIZE, MCP_FIRST_NAME);
    return true;
}

void holdings_free(struct holdings *holdings)
{
    for (size_t i = 0; i < holdings->count; i++)
        json_decref(holdings->entry[i].policy);
    if (holdings->entry)
        munmap(holdings->entry, holdings->count * sizeof(struct holding));
    json_decref(holdings->fork_body);
}

static bool exists(const struct holding *entry)
{
    return entry->state == HOLDING_MADE || entry->state == HOLDING_BORROWED;
}

static struct holding *named(struct holdings *holdings, enum holding_kind kind, const char *name)
{
    for (struct holding *at = holdings->entry; at < holdings->entry + holdings->count; at++)
        if (at->state != HOLDING_FREE && at->kind == kind && !strcasecmp(at->handle.name, name))
            return at;
    return NULL;
}

static bool copy_out(const struct holding *entry, struct handle *out, struct handle *source)
{
    *out = entry->handle;
    if (source)
        *source = entry->source;
    return true;
}

bool holdings_find(struct holdings *holdings, enum holding_kind kind, const char *name,
                   struct handle *out, struct handle *source, struct error *err)
{
    HOLD(&holdings->lock);
    const struct holding *entry = named(holdings, kind, name);
    if (entry && exists(entry))
        return copy_out(entry, out, source);
    return fail(err, ERR_INVALID, "you have no %s named '%.70s'. list_sandboxes shows your %s",
                kinds[kind].singular, name, kinds[kind].plural);
}

struct holding *holdings_entry(struct holdings *holdings, const char *id)
{
    for (struct holding *at = holdings->entry; at < holdings->entry + holdings->count; at++)
        if (exists(at) && text_equal(at->handle.id, id))
            return at;
    return NULL;
}

bool holdings_at(struct holdings *holdings, size_t index, enum holding_kind kind,
                 struct handle *out, struct handle *source)
{
    HOLD(&holdings->lock);
    const struct holding *entry = &holdings->entry[index];
    return exists(entry) && entry->kind == kind && copy_out(entry, out, source);
}

static bool choose_name(struct holdings *holdings, enum holding_kind kind, const char *wanted,
                        char out[MCP_NAME_SIZE], struct error *err)
{
    if (!wanted) {
        do
            text_format(out, MCP_NAME_SIZE, "%s-%u", kinds[kind].stem, ++holdings->serial[kind]);
        while (named(holdings, kind, out));
        return true;
    }
    if (wanted[strspn(wanted, NAME_CHARACTERS)] || !text_copy(out, MCP_NAME_SIZE, wanted))
        return fail(err, ERR_INVALID, "a name has only letters, digits, '.', '_' and '-'");
    return !named(holdings, kind, out) ||
           fail(err, ERR_CONFLICT, "there is a %s named '%s' already. Choose another name",
                kinds[kind].singular, out);
}

static struct holding *reserve(struct holdings *holdings, enum holding_kind kind, const char *name,
                               const struct handle *source, json_t *policy, struct error *err)
{
    HOLD(&holdings->lock);
    struct holding *entry = NULL;
    uint32_t count = 0;
    for (struct holding *at = holdings->entry; at < holdings->entry + holdings->count; at++) {
        count += at->state != HOLDING_FREE && at->kind == kind;
        if (!entry && at->state == HOLDING_FREE)
            entry = at;
    }
    if (count >= holdings->max[kind] || !entry) {
        error_set(err, ERR_LIMIT,
                  "the limit on %s is %u, and is reached. Make room with %s. Only " THE_PERSON
                  " can raise it, with --max-%s",
                  kinds[kind].plural, holdings->max[kind], kinds[kind].remover, kinds[kind].plural);
        return NULL;
    }
    if (!choose_name(holdings, kind, name, entry->handle.name, err))
        return NULL;
    entry->kind = kind;
    entry->source = *source;
    entry->log_seq = 0;
    entry->is_awaited = true;
    entry->is_astray = false;
    json_decref(entry->policy);
    entry->policy = json_incref(policy);
    id_new(entry->key, "cli_");
    entry->state = HOLDING_ASKED;
    return entry;
}

static bool submit(const struct holdings *holdings, struct client *client,
                   const struct holding *entry, json_t **accepted, struct error *err)
{
    if (entry == holdings->entry) {
        /* The janitor's copy of the request is from before the checkpoint was looked up. */
        json_auto_t *body = json_copy(holdings->create_body);
        if (*entry->source.id)
            json_object_set_new(body, "template", json_string(entry->source.id));
        return client_call(client, &(struct call){"POST", "/v1/sandboxes", body, entry->key},
                           accepted, err);
    }
    json_auto_t *body =
        entry->kind == HOLDING_SANDBOX ? json_incref(holdings->fork_body) : json_object();
    autofree char *path = sandbox_path(entry->source.id, kinds[entry->kind].action);
    return client_call(client, &(struct call){"POST", path, body, entry->key, .patient = true},
                       accepted, err);
}

/* Sends the entry's request. Unless the outcome is unknown, the entry is then made or free. */
static bool settle(struct holdings *holdings, struct client *client, struct holding *entry,
                   struct handle *out, struct error *err)
{
    json_auto_t *accepted = NULL, *operation = NULL;
    bool is_first = entry == holdings->entry;
    bool made = submit(holdings, client, entry, &accepted, err) &&
                (is_first || client_finish(client, accepted, &operation, err));
    HOLD(&holdings->lock);
    entry->is_awaited = false;
    if (!made) {
        if (operation || (!accepted && client_was_refused(err)))
            entry->state = HOLDING_FREE;
        return false;
    }
    const json_t *result = json_object_get(operation, "result");
    const json_t *sandbox =
        is_first ? accepted : json_array_get(json_object_get(result, "results"), 0);
    text_copy(entry->handle.id, ID_SIZE,
              entry->kind == HOLDING_SANDBOX ? reply_text(sandbox, "sandbox_id")
                                             : reply_text(result, "snapshot_id"));
    entry->state = HOLDING_MADE;
    return copy_out(entry, out, NULL);
}

bool holdings_make(struct holdings *holdings, struct client *client, enum holding_kind kind,
                   const char *name, const struct handle *source, json_t *policy,
                   struct handle *out, struct error *err)
{
    struct holding *entry = reserve(holdings, kind, name, source, policy, err);
    return entry && settle(holdings, client, entry, out, err);
}

static bool claim_lost(struct holdings *holdings, struct holding *entry, enum holding_kind kind)
{
    HOLD(&holdings->lock);
    if (entry->state != HOLDING_ASKED || entry->kind != kind || entry->is_awaited)
        return false;
    entry->is_awaited = true;
    return true;
}

bool holdings_recover(struct holdings *holdings, struct client *client, size_t index,
                      enum holding_kind kind, struct handle *out)
{
    struct holding *entry = &holdings->entry[index];
    struct error ignored = {0};
    return claim_lost(holdings, entry, kind) && settle(holdings, client, entry, out, &ignored);
}

bool holdings_delete(struct holdings *holdings, struct client *client, enum holding_kind kind,
                     const char *id, struct error *err)
{
    bool is_sandbox = kind == HOLDING_SANDBOX;
    autofree char *path = is_sandbox ? sandbox_path(id, "") : checkpoint_path(id);
    const struct call call = {"DELETE", path, .patient = true};
    bool deleted = is_sandbox ? client_operate(client, &call, NULL, err)
                              : client_call(client, &call, NULL, err);
    if (!deleted && err->kind != ERR_NOT_FOUND)
        return false;
    HOLD(&holdings->lock);
    struct holding *entry = holdings_entry(holdings, id);
    if (entry)
        entry->state = HOLDING_FREE;
    return true;
}

bool holdings_any(const struct holdings *holdings)
{
    for (size_t i = 0; i < holdings->count; i++)
        if (holdings->entry[i].state == HOLDING_ASKED || holdings->entry[i].state == HOLDING_MADE)
            return true;
    return false;
}

bool holdings_delete_all(struct holdings *holdings, struct client *client)
{
    struct holding *const end = holdings->entry + holdings->count;
    struct error err = {0};
    struct handle ignored;
    /* First, as a request can be repeated only while its source is there. */
    for (struct holding *at = holdings->entry; at < end; at++)
        if (at->state == HOLDING_ASKED)
            settle(holdings, client, at, &ignored, &err);
    for (struct holding *at = holdings->entry; at < end; at++)
        if (at->state == HOLDING_MADE &&
            !holdings_delete(holdings, client, at->kind, at->handle.id, &err))
            cli_say("could not delete %s: %s", at->handle.id, err.text);
    return !holdings_any(holdings);
}
