/* Those who want to make, fetch or ship the same thing take turns. */
#include "base/text.h"
#include "control/library.h"

/* The list is in the order of arrival, so the first with a subject has it. */
static void raise_first(const struct library *library, const char *subject)
{
    const struct claim *claim = library->claims;
    while (claim && !text_equal(claim->subject, subject))
        claim = claim->next;
    if (claim)
        event_raise(claim->turn);
}

static struct claim **link_to(struct library *library, const struct claim *claim)
{
    struct claim **link = &library->claims;
    while (*link != claim)
        link = &(*link)->next;
    return link;
}

void claim_drop(struct claim *claim)
{
    struct library *library = claim->library;
    if (!library)
        return;
    HOLD(&library->claims_mutex);
    *link_to(library, claim) = claim->next;
    raise_first(library, claim->subject);
    close(claim->turn);
    *claim = (struct claim){0};
}

static void line_up(struct library *library, struct claim *claim)
{
    HOLD(&library->claims_mutex);
    claim->library = library;
    *link_to(library, NULL) = claim;
    raise_first(library, claim->subject);
}

bool claim_take(struct library *library, struct cache_key key, struct claim *out, struct wait wait,
                struct error *err)
{
    autofree char *subject = must_format("%s %d %s", key.org_id, key.kind, key.key);
    digest_bytes(out->subject, text_slice(subject));
    if (!event_open(&out->turn, err))
        return false;
    line_up(library, out);
    return wait_fd(out->turn, POLLIN, wait, err);
}

bool claim_subject(struct library *library, const char *deed, const char *subject,
                   struct claim *out, struct wait wait, struct error *err)
{
    return claim_take(library, (struct cache_key){deed, CACHE_KIND_COUNT, subject}, out, wait, err);
}
