/* Building templates. As in control.h, all calls are thread-safe and keep to the organisation. */
#pragma once

#include "control/control.h"
#include "control/template.h"
#include "store/builds.h"

enum {
    BUILDS_RUNNING_MAX = 4,
    BUILDS_UNFINISHED_MAX = 512,
    BUILD_TAGS_MAX = TEMPLATE_TAGS_AT_ONCE_MAX,
    BUILD_LOGINS_MAX = 16,
    UPLOAD_ALIAS_MAX = 256,
    BUILD_WAITING_MAX_MS = HOUR_MS,
    BUILD_KEPT_MS = 7 * 24 * HOUR_MS,
};

/* All borrowed. The controller checks everything. */
struct build_target {
    const char *name;
    json_t *tags;               /* an array of strings; NULL or empty is ["latest"] */
    struct resources resources; /* where the plan names none; 0 is the default */
};

struct build_order {
    json_t *plan;           /* as in image/plan/plan.h */
    bool force;             /* no step comes from the cache */
    json_t *network_policy; /* of its steps, as for a sandbox. With neither, the server's default */
    json_t *egress_profiles; /* NULL, or an array of names */
    json_t *logins;          /* NULL, or {REGISTRY: {"username", "password"}}; stored sealed */
};

/* Returns once it is durably accepted. With `order` NULL it waits, an hour at most, for its start.
 */
MUST_USE bool control_create_build(struct control *control, const struct caller *caller,
                                   const struct build_target *target,
                                   const struct build_order *order, struct build *out,
                                   struct refusal *why);
/* ERR_CONFLICT unless it waits. */
MUST_USE bool control_start_build(struct control *control, const struct caller *caller,
                                  const char *name, const char *id, const struct build_order *order,
                                  struct refusal *why);
/* One that has finished is no error. Otherwise it has failed from now on. */
MUST_USE bool control_cancel_build(struct control *control, const struct caller *caller,
                                   const char *name, const char *id, struct error *err);
MUST_USE bool control_list_builds(struct control *control, const struct caller *caller,
                                  const char *name, const char *before_id, size_t limit,
                                  build_visitor *visit, void *context, struct error *err);

struct build_reading {
    int64_t after; /* the seq of the last line that was read */
    size_t limit;  /* may be 0 */
    build_line_visitor *visit;
    void *context;
    struct wait patience; /* for a line, or with no limit for the end; running out is no error */
};

/* As store_get_build_status, and its next lines, as of one moment. `reading` may be NULL. */
MUST_USE bool control_get_build(struct control *control, const struct caller *caller,
                                const char *name, const char *id,
                                const struct build_reading *reading, struct build *out,
                                struct error *err);

struct upload_source {
    /* The next piece, valid until the next call; empty only at the end. */
    bool (*read)(void *context, struct slice *out, struct error *err);
    void *context;
    const char *alias;  /* NULL, or the client's own key for it */
    const char *digest; /* NULL, or what it must hash to */
};

/* Keeps a file, which plans name by digest, for a day after its last use. Too large: ERR_LIMIT. */
MUST_USE bool control_put_upload(struct control *control, const struct caller *caller,
                                 const struct upload_source *source, char digest[DIGEST_SIZE],
                                 uint64_t *size, struct refusal *why);
/* By `alias`, or if that is NULL by `digest`. This counts as a use. */
MUST_USE bool control_find_upload(struct control *control, const struct caller *caller,
                                  const char *alias, char digest[DIGEST_SIZE], uint64_t *size,
                                  struct error *err);
