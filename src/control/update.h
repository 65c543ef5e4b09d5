/* Changing what a sandbox's client asked for. As in control.h. */
#pragma once

#include "control/control.h"

/* All borrowed. What is NULL or 0 stays as it is. */
struct sandbox_update {
    json_t *metadata;
    json_t *network_policy; /* JSON's null takes its own policy away */
    json_t *expected_tags;  /* an array; without its sandbox_policy_tag: REASON_POLICY_CHANGED */
    struct resources resources; /* for its next boot; the disk cannot change */
    bool sets_idle_policy, sets_lifetime;
    const struct idle_policy *idle_policy; /* NULL is the default */
    int64_t lifetime_ms;                   /* 0 is none */
};

/*
 * As control_change. The record changes at once; the operation succeeds when the flows that the
 * policy does not allow have been cut.
 */
MUST_USE bool control_update(struct control *control, const struct caller *caller,
                             const char *sandbox_id, const struct sandbox_update *update,
                             const struct submission *submission, struct operation *out,
                             struct refusal *why);
/* Likewise. An interval of 0 ends periodic checkpoints. */
MUST_USE bool control_set_periodic(struct control *control, const struct caller *caller,
                                   const char *sandbox_id, const struct periodic *periodic,
                                   const struct submission *submission, struct operation *out,
                                   struct refusal *why);
/* For an idle policy with an idle_policy_timeout, otherwise ERR_PRECONDITION. Restarts its clock.
 */
MUST_USE bool control_set_timeout(struct control *control, const struct caller *caller,
                                  const char *sandbox_id, int64_t timeout_ms,
                                  const struct request_key *key, struct sandbox *out,
                                  struct refusal *why);

enum deadline_change {
    DEADLINE_SET,    /* the present run ends so long from now, by a delete if it had no deadline */
    DEADLINE_EXTEND, /* the same, unless it would end later, or never */
    DEADLINE_RETAIN, /* sets the retention, where 0 is none, and restarts its clock */
};

/* The first two are REASON_NOT_RUNNING unless it runs, and no pause or stop has been accepted. */
MUST_USE bool control_change_deadline(struct control *control, const struct caller *caller,
                                      const char *sandbox_id, enum deadline_change change,
                                      int64_t duration_ms, struct refusal *why);
/* As control_change with a start, restore or resume. Its deadline is then at least `run_ms` away.
 */
MUST_USE bool control_start_for(struct control *control, const struct caller *caller,
                                const char *sandbox_id, enum verb verb, int64_t run_ms,
                                const struct submission *submission, struct operation *out,
                                struct refusal *why);
