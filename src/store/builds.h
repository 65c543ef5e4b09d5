/* Builds of templates, and their logs. */
#pragma once

#include "store/store.h"

enum build_state {
    BUILD_WAITING, /* for its plan */
    BUILD_PENDING,
    BUILD_RUNNING,
    BUILD_SUCCEEDED,
    BUILD_FAILED,
    BUILD_STATE_COUNT
};

extern const char *const build_state_names[BUILD_STATE_COUNT];

/* Start from {0}. */
struct build {
    char id[ID_SIZE]; /* a bare UUID */
    char org_id[ID_SIZE];
    char name[TEMPLATE_NAME_MAX + 1];
    enum build_state state;
    json_t *tags;    /* an array: those that it moves */
    json_t *plan;    /* as in image/plan/plan.h; while it waits, only "resources" */
    json_t *options; /* the controller's own; emptied at the end */
    char digest[DIGEST_SIZE];
    char error[ERROR_TEXT_SIZE];
    int64_t failed_step;             /* from 1; 0 if no step was at fault */
    int64_t steps_run, steps_cached; /* of those that change files */
    int64_t created_at, started_at, completed_at;
};

#define autobuild __attribute__((cleanup(build_free)))
void build_free(struct build *build);

static inline bool build_finished(const struct build *build)
{
    return build->state == BUILD_SUCCEEDED || build->state == BUILD_FAILED;
}

/* Ends it now: as failed, unless `error` is NULL. Its steps keep only "do" and "label". */
void build_end(struct build *build, const char *error);

/* Returns false to end the listing. It runs inside the transaction: be quick, and start none. */
typedef bool build_visitor(void *context, const struct build *build);

MUST_USE bool store_put_build(struct transaction *tx, const struct build *build, struct error *err);
MUST_USE bool store_get_build(struct transaction *tx, const char *org_id, const char *id,
                              struct build *out, struct error *err);
/* The same, but without the options, and without the plan while that is a whole one, and large. */
MUST_USE bool store_get_build_status(struct transaction *tx, const char *org_id, const char *id,
                                     struct build *out, struct error *err);
/* Of one template or, with NULL, of all; newest first. `before_id` is "" for the start. */
MUST_USE bool store_list_builds(struct transaction *tx, const char *org_id, const char *name,
                                const char *before_id, size_t limit, build_visitor *visit,
                                void *context, struct error *err);
MUST_USE bool store_count_unfinished_builds(struct transaction *tx, const char *org_id,
                                            int64_t *count, struct error *err);
MUST_USE bool store_expire_waiting_builds(struct transaction *tx, int64_t created_before,
                                          int64_t now, struct error *err);

/* The queue. A single machine's `worker_id` is "". */
struct build_key {
    char org_id[ID_SIZE], id[ID_SIZE];
};

/*
 * The oldest free build of the organisation that has the fewest running, and of those has waited
 * longest for a start. With none, its id is "".
 */
MUST_USE bool store_find_next_build(struct transaction *tx, const char *worker_id,
                                    struct build_key *out, struct error *err);
/* It runs on this worker from now on, unless it is no longer free. */
MUST_USE bool store_claim_build(struct transaction *tx, const char *worker_id,
                                const struct build_key *key, int64_t now, struct error *err);
/* In the order of their starts. */
MUST_USE bool store_list_builds_on(struct transaction *tx, const char *worker_id, size_t limit,
                                   struct build_key *out, size_t *count, struct error *err);
MUST_USE bool store_count_builds_on(struct transaction *tx, const char *worker_id, int64_t *count,
                                    struct error *err);
/* Puts a lost worker's builds back in the queue, and tells the others. */
MUST_USE bool store_release_builds(struct transaction *tx, const char *worker_id,
                                   struct error *err);

enum build_line_kind {
    LINE_STEP, /* a step begins */
    LINE_OUTPUT,
    LINE_NOTE,
    LINE_WARNING,
    LINE_ERROR,
    LINE_KIND_COUNT
};

extern const char *const build_line_kind_names[LINE_KIND_COUNT];

enum {
    BUILD_LINE_SIZE = 2 * KIB
};

struct build_line {
    int64_t seq; /* from 1, with no gaps */
    int64_t at;
    int64_t step; /* from 1; or 0 */
    enum build_line_kind kind;
    char text[BUILD_LINE_SIZE]; /* UTF-8, with no control characters */
};

typedef void build_line_visitor(void *context, const struct build_line *line);

MUST_USE bool store_add_build_line(struct transaction *tx, const char *build_id,
                                   const struct build_line *line, struct error *err);
MUST_USE bool store_count_build_lines(struct transaction *tx, const char *build_id, int64_t *count,
                                      struct error *err);
MUST_USE bool store_list_build_lines(struct transaction *tx, const char *build_id, int64_t after,
                                     size_t limit, build_line_visitor *visit, void *context,
                                     struct error *err);
/* Removes one that ended before `time`, with its log. `*more` if there was one. */
MUST_USE bool store_sweep_builds(struct transaction *tx, int64_t time, bool *more,
                                 struct error *err);
