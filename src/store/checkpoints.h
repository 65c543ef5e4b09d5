/* Checkpoints: captures of sandboxes, with what a new sandbox takes from its source. */
#pragma once

#include "base/file.h"
#include "store/store.h"

#define CHECKPOINT_ID_PREFIX "snap_"

enum {
    CHECKPOINT_NAME_MAX = 128
};

enum checkpoint_tier {
    TIER_MANUAL,
    TIER_PERIODIC,
    TIER_FORK, /* lasts only until the children run, and no client sees it */
    TIER_COUNT
};

enum checkpoint_state {
    CHECKPOINT_CREATING,
    CHECKPOINT_READY,
    CHECKPOINT_DISCARDED, /* gone for clients, but kept while an operation needs it */
    CHECKPOINT_STATE_COUNT
};

extern const char *const checkpoint_tier_names[TIER_COUNT];
extern const char *const checkpoint_state_names[CHECKPOINT_STATE_COUNT];

struct checkpoint {
    char id[ID_SIZE], org_id[ID_SIZE], sandbox_id[ID_SIZE];
    char name[CHECKPOINT_NAME_MAX + 1]; /* may be "" */
    enum checkpoint_tier tier;
    enum checkpoint_state state;
    bool has_memory;
    char machine_id[ID_SIZE]; /* of its capture, once that is made */
    char archive_id[ID_SIZE]; /* in a cluster: the capture's copy in the bucket */
    int64_t size;
    char template_reference[TEMPLATE_REFERENCE_SIZE], template_digest[DIGEST_SIZE];
    struct resources resources;
    json_t *env;
    json_t *heritage; /* the source's settings, for the sandboxes that are made from it */
    int64_t created_at;
};

/* Start from {0}. */
#define autocheckpoint __attribute__((cleanup(checkpoint_free)))
void checkpoint_free(struct checkpoint *checkpoint);

MUST_USE bool store_put_checkpoint(struct transaction *tx, const struct checkpoint *checkpoint,
                                   struct error *err);
/* Of any tier, and in any state. */
MUST_USE bool store_get_checkpoint(struct transaction *tx, const char *org_id, const char *id,
                                   struct checkpoint *out, struct error *err);
/* One that clients see, by its id or, within a sandbox, its name. `sandbox_id` may be "". */
MUST_USE bool store_find_checkpoint(struct transaction *tx, const char *org_id,
                                    const char *sandbox_id, const char *reference,
                                    struct checkpoint *out, struct error *err);

/* What is NULL does not narrow the list. */
struct checkpoint_filter {
    const char *before_id, *sandbox_id, *name;
    size_t limit;
};

/* As sandbox_visitor. */
typedef bool checkpoint_visitor(void *context, const struct checkpoint *checkpoint);

/* Those that clients see, newest first. */
MUST_USE bool store_list_checkpoints(struct transaction *tx, const char *org_id,
                                     const struct checkpoint_filter *filter,
                                     checkpoint_visitor *visit, void *context, struct error *err);
MUST_USE bool store_count_manual_checkpoints(struct transaction *tx, const char *sandbox_id,
                                             int64_t *count, struct error *err);
/* Adds the captures of every organisation, but for those that are in the bucket. */
MUST_USE bool store_list_captures(struct transaction *tx, struct names *machine_ids,
                                  struct error *err);

/* Discards all but the sandbox's newest `keep` periodic checkpoints. */
MUST_USE bool store_thin_checkpoints(struct transaction *tx, const char *sandbox_id, uint32_t keep,
                                     struct error *err);
/* Discards the organisation's older checkpoints of this one's name. */
MUST_USE bool store_discard_namesakes(struct transaction *tx, const struct checkpoint *checkpoint,
                                      struct error *err);
/* Removes the discarded ones that no unfinished operation names, and adds their captures. */
MUST_USE bool store_collect_checkpoints(struct transaction *tx, const char *org_id,
                                        struct names *machine_ids, struct error *err);
