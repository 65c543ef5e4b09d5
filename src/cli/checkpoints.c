#include "cli/checkpoints.h"

#include "base/id.h"
#include "base/text.h"
#include "cli/sandboxes.h"

enum {
    MIN_DIGITS = 4 /* or a name such as "2", once deleted, could be taken for an id */
};

char *checkpoint_path(const char *id)
{
    return item_path("/v1/snapshots", id, "");
}

bool checkpoints_list(struct client *client, const char *sandbox, json_t *into, struct error *err)
{
    if (!sandbox)
        return client_list(client, "/v1/snapshots?limit=1000", into, err);
    json_auto_t *found = NULL;
    if (!sandboxes_find(client, sandbox, &found, err))
        return false;
    autofree char *path = sandbox_path(reply_text(found, "id"), "/snapshots?limit=1000");
    return client_list(client, path, into, err);
}

static const char *without_prefix(const char *text)
{
    return text_starts(text, CHECKPOINT_PREFIX) ? text + strlen(CHECKPOINT_PREFIX) : text;
}

static bool could_mean(const char *ref, const json_t *checkpoint)
{
    const char *digits = without_prefix(ref);
    if (text_equal(reply_text(checkpoint, "label"), ref))
        return true;
    if (strlen(digits) < MIN_DIGITS)
        return false;
    return text_starts(without_prefix(reply_text(checkpoint, "id")), digits) ||
           text_starts(short_id(checkpoint), digits);
}

bool checkpoints_find(struct client *client, const char *sandbox, const char *ref, json_t **out,
                      struct error *err)
{
    static const struct reference_kind kind = {"checkpoint", "checkpoints", "label"};
    /* An unset shell variable must not mean the only checkpoint there is. */
    if (!*without_prefix(ref))
        return fail(err, ERR_INVALID, "the checkpoint's name or id is empty");
    if (!sandbox && id_valid(ref, CHECKPOINT_PREFIX)) {
        autofree char *path = checkpoint_path(ref);
        return client_get(client, path, out, err);
    }
    json_auto_t *all = json_array(), *candidates = json_array();
    if (!checkpoints_list(client, sandbox, all, err))
        return false;
    for (size_t i = 0; i < json_array_size(all); i++)
        if (could_mean(ref, json_array_get(all, i)))
            json_array_append(candidates, json_array_get(all, i));
    return reference_choose(&kind, ref, candidates, out, err) ||
           (sandbox && fail_wrap(err, "%s", sandbox));
}
