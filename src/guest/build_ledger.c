#include "guest/build_ledger.h"

#include <search.h>
#include <string.h>

typedef int comparison(const void *a, const void *b);

static int compare_sources(const void *a, const void *b)
{
    return strcmp(((const struct placement *)a)->source, ((const struct placement *)b)->source);
}

static int compare_targets(const void *a, const void *b)
{
    return strcmp(((const struct placement *)a)->target, ((const struct placement *)b)->target);
}

static int compare_awaited(const void *a, const void *b)
{
    return strcmp(((const struct placement *)a)->awaited, ((const struct placement *)b)->awaited);
}

static struct placement *find(void *const *tree, struct placement key, comparison *compare)
{
    struct placement *const *found = tfind(&key, tree, compare);
    return found ? *found : NULL;
}

/* Returns the one that had its key, or NULL. */
static struct placement *put(void **tree, struct placement *placement, comparison *compare)
{
    struct placement **slot = tsearch(placement, tree, compare);
    if (!slot)
        abort();
    struct placement *replaced = *slot;
    *slot = placement;
    return replaced == placement ? NULL : replaced;
}

static void keep(void *placement)
{
    (void)placement;
}

void ledger_free(struct ledger *ledger)
{
    tdestroy(ledger->by_source, keep);
    tdestroy(ledger->by_target, keep);
    tdestroy(ledger->by_awaited, keep);
    while (ledger->latest) {
        autofree struct placement *placement = ledger->latest;
        ledger->latest = placement->earlier;
        free(placement->source);
        free(placement->target);
        free(placement->awaited);
    }
}

struct placement *ledger_add(struct ledger *ledger, const char *source, const char *target,
                             size_t rank)
{
    struct placement *holder =
        find(&ledger->by_target, (struct placement){.target = (char *)target}, compare_targets);
    if (holder && holder->rank > rank)
        return NULL;
    if (holder)
        holder->superseded = true;
    struct placement *placement = must_alloc(sizeof(*placement));
    *placement = (struct placement){must_strdup(source), must_strdup(target), rank,
                                    .earlier = ledger->latest};
    ledger->latest = placement;
    put(&ledger->by_source, placement, compare_sources);
    put(&ledger->by_target, placement, compare_targets);
    return placement;
}

void ledger_await(struct ledger *ledger, struct placement *placement, const char *awaited)
{
    placement->awaited = must_strdup(awaited);
    placement->next_awaiting = put(&ledger->by_awaited, placement, compare_awaited);
}

struct placement *ledger_find(const struct ledger *ledger, const char *source)
{
    return find(&ledger->by_source, (struct placement){.source = (char *)source}, compare_sources);
}

struct placement *ledger_find_awaiting(const struct ledger *ledger, const char *source)
{
    return find(&ledger->by_awaited, (struct placement){.awaited = (char *)source},
                compare_awaited);
}
