/*
 * One run of one build. A stage's files are an origin and the layers of its steps. Its `state` is a
 * digest of just those, so a cached step is only ever applied to the files that it ran on.
 */
#pragma once

#include "control/build/log.h"
#include "control/build/options.h"
#include "control/internal.h"
#include "image/imager/imager.h"

struct stage {
    char origin[DIGEST_SIZE]; /* a root filesystem */
    struct names layers;
    char state[DIGEST_SIZE];
    json_t *config; /* the template's manifest so far, without its blobs */
    json_t *args;
    bool inherits_cmd;
};

struct work {
    struct control *control;
    struct build build;
    struct wait wait;
    struct loan loan;
    struct build_log log;
    bool forced;
    json_t *origins; /* for the provenance */
    struct stage *stages;
    size_t stage_count;

    /* The VM in which steps run, if there is one. */
    char machine_id[ID_SIZE];
    char machine_state[DIGEST_SIZE];
    uint64_t decisions_seen;
};

/* work.c */
/* Of a build that is claimed. It stays unfinished at a stop, and after an outage, for another call.
 */
void work_on_build(struct control *control, const char *org_id, const char *id, struct wait wait);

/* Fills an empty file. `detail` may be set, for the cache to keep. */
typedef bool blob_maker(struct work *work, const void *context, int to, json_t **detail,
                        struct error *err);

struct making {
    enum cache_kind kind;
    const json_t *inputs; /* all that the blob depends on; NULL if `digest` says what it will be */
    const char *digest;
    bool anew; /* whatever the cache has */
    blob_maker *make;
    const void *context;
};

/* From the cache, or else made and cached. The work holds the blob from then on. */
MUST_USE bool work_obtain(struct work *work, const struct making *making, struct cache_entry *out,
                          bool *cached, struct error *err);
MUST_USE bool work_open_upload(struct work *work, const char *digest, int *out, struct error *err);
/* A nameless file with these contents. */
MUST_USE bool work_open_bytes(struct work *work, struct slice bytes, int *out, struct error *err);
/* The plan's, and else the stage's; 0 where neither names one. */
struct resources work_resources(const struct work *work, const struct stage *stage);
/* After a failed call to the node: true once it is time to try again, since it lacked only room. */
bool work_await_room(struct work *work, int64_t *waiting_since, struct error *err);

/* stage.c */
void stage_free(struct stage *stage);
void stage_begin(struct stage *stage, const char *origin, const json_t *config);
void stage_copy(struct stage *stage, const struct stage *from);
void stage_add_layer(struct stage *stage, const char *digest);
/* A new object: what a step's command gets. */
json_t *stage_variables(const struct stage *stage);
/* A new array: the step's "argv", after the stage's shell if it asks for that. */
json_t *stage_command(const struct stage *stage, const json_t *step);
/* A new string. */
MUST_USE bool stage_expand(const struct stage *stage, const char *word, json_t **out,
                           struct error *err);
/* NULL if it has none. */
const char *stage_setting(const struct stage *stage, const char *name);
/* For every step but from, run and copy. */
MUST_USE bool stage_configure(struct stage *stage, const json_t *step, struct error *err);

/* images.c */
MUST_USE bool stage_from_image(struct work *work, const char *reference, struct stage *out,
                               struct error *err);
MUST_USE bool stage_from_archive(struct work *work, const json_t *step, struct stage *out,
                                 struct error *err);
MUST_USE bool stage_from_nothing(struct work *work, struct stage *out, struct error *err);
MUST_USE bool stage_flatten(struct work *work, const struct stage *stage, char rootfs[DIGEST_SIZE],
                            struct error *err);
/* A nameless file, as tree_write_selection fills it. */
MUST_USE bool stage_select(struct work *work, const struct stage *stage,
                           const struct names *patterns, int *out, struct error *err);

/* workshop.c */
/* Leaves the work with a VM that has the stage's files. */
MUST_USE bool workshop_open(struct work *work, const struct stage *stage, struct error *err);
void workshop_close(struct work *work);
MUST_USE bool workshop_dial(struct work *work, struct guest_link *out, struct error *err);
/* `command` is {"argv", "env", "user"?, "cwd"?}. Any status but 0 is an error. */
MUST_USE bool workshop_run(struct work *work, const json_t *command, struct error *err);
MUST_USE bool workshop_take_layer(struct work *work, int to, struct error *err);

/* steps.c */
MUST_USE bool work_take_step(struct work *work, const json_t *step, struct error *err);

/* publish.c */
/* Makes the last stage's blobs, and proves that it starts. `manifest` gets its text. */
MUST_USE bool work_finish_template(struct work *work, struct buf *manifest, struct error *err);
/* A new object. */
json_t *work_provenance(const struct work *work);
MUST_USE bool work_add_release(const struct work *work, struct transaction *tx,
                               const char *manifest, const json_t *provenance, struct error *err);
