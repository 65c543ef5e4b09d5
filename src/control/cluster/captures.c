/* A worker's copies of captures. The bucket has each, so the next start simply removes them. */
#include "base/clock.h"
#include "control/cluster/archive.h"
#include "control/cluster/member.h"

enum {
    CAPTURE_UNUSED_MS = HOUR_MS /* longer than any operation that starts from one */
};

struct cached_capture {
    char id[ID_SIZE];
    int64_t used_at;
    struct cached_capture *next;
};

static struct cached_capture **link_to(struct member *member, const char *id)
{
    struct cached_capture **link = &member->captures;
    while (*link && !text_equal((*link)->id, id))
        link = &(*link)->next;
    return link;
}

void captures_note(struct member *member, const char *capture_id)
{
    HOLD(&member->mutex);
    struct cached_capture **link = link_to(member, capture_id);
    if (!*link)
        *link = must_alloc(sizeof(**link));
    text_copy((*link)->id, ID_SIZE, capture_id);
    (*link)->used_at = clock_steady_ms();
}

/* The sole right to load or remove the copy. */
static bool take_turn(struct member *member, const char *capture_id, struct claim *out,
                      struct wait wait, struct error *err)
{
    return claim_subject(&member->control->library, "cache", capture_id, out, wait, err);
}

bool captures_fetch(struct member *member, const struct checkpoint *checkpoint, struct wait wait,
                    struct error *err)
{
    autoclaim struct claim claim = {0};
    if (!take_turn(member, checkpoint->machine_id, &claim, wait, err) ||
        !archive_load(member->control, checkpoint->archive_id, checkpoint->machine_id, wait, err))
        return false;
    captures_note(member, checkpoint->machine_id);
    return true;
}

static bool unlist(struct member *member, const char *capture_id, int64_t unless_used_since)
{
    HOLD(&member->mutex);
    struct cached_capture **link = link_to(member, capture_id);
    if (!*link || (*link)->used_at >= unless_used_since)
        return false;
    autofree struct cached_capture *gone = *link;
    *link = gone->next;
    return true;
}

void captures_forget(struct member *member, const char *capture_id)
{
    /* A small fork's capture was never listed. */
    unlist(member, capture_id, INT64_MAX);
    destroy_machine(member->control, capture_id);
}

static void list_ids(struct member *member, struct names *out)
{
    HOLD(&member->mutex);
    for (const struct cached_capture *capture = member->captures; capture; capture = capture->next)
        names_add(out, capture->id);
}

void captures_expire(struct member *member)
{
    autonames struct names ids = {0};
    list_ids(member, &ids);
    for (size_t i = 0; i < ids.count; i++) {
        autoclaim struct claim claim = {0};
        struct error in_use;
        if (take_turn(member, ids.name[i], &claim, wait_for(0), &in_use) &&
            unlist(member, ids.name[i], clock_steady_ms() - CAPTURE_UNUSED_MS))
            destroy_machine(member->control, ids.name[i]);
    }
}

void captures_free(struct member *member)
{
    while (member->captures)
        unlist(member, member->captures->id, INT64_MAX);
}
