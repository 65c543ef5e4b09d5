/* What the files of this folder share. */
#pragma once

#include "control/internal.h"

#include "base/clock.h"
#include "control/teams/buckets.h"
#include "control/teams/names.h"
#include "control/teams/password.h"
#include "control/teams/teams.h"

enum {
    MANAGEMENT_TOKEN_BYTES = 20
};

/* Audit entries on their way to the store. */
struct audit_queue {
    struct store *store;
    pthread_mutex_t mutex;
    struct audit_entry *entries;
    size_t count;
    uint64_t lost;
    pthread_mutex_t writing_mutex;
    int filled_event, stop_event;
    pthread_t writer;
    bool writer_started;
};

struct teams {
    uint32_t rate_limit;
    struct buckets requests, guesses;
    struct hashers hashers;
    struct audit_queue audit;
};

/* audit.c */
MUST_USE bool audit_queue_start(struct audit_queue *queue, struct store *store, struct error *err);
/* Writes what is queued now. The writer logs a failure too. */
bool audit_queue_flush(struct audit_queue *queue, struct error *err);
/* Writes what is left. Also after a failed start. */
void audit_queue_stop(struct audit_queue *queue);
/* Records the deed in `org_id`'s log, commits, and makes that durable. */
MUST_USE bool deed_commit(struct transaction *tx, struct deed *deed, const char *org_id,
                          enum audit_shelf shelf, struct error *err);
/* A user's address, a key's name, or "local". */
const char *principal_name(const struct principal *who);

/* tokens.c */
/* Sets the token's hash, hint, id and time, and gives its text. */
void token_issue(struct token *token, const char *id_prefix, char text[TOKEN_SIZE]);
/* As control_identify, for the code of a login link. One that is unknown is ERR_NOT_FOUND. */
MUST_USE bool identify_code(struct control *control, const char *code, struct principal *out,
                            struct error *err);

/* links.c */
MUST_USE bool end_link_login(struct control *control, struct deed *deed, struct error *err);

/* logins.c */
/* Counts as a guess unless it is right. `user` has no hash if there is no such user. */
MUST_USE bool check_guess(struct control *control, const struct deed *deed, const struct user *user,
                          const char *password, struct wait wait, struct refusal *why);

/* users.c */
MUST_USE bool add_first_operator(struct control *control, const struct team_settings *settings,
                                 struct error *err);
