/* Who a caller is, and the organisations, users and keys behind that. All calls are thread-safe. */
#pragma once

#include "control/control.h"
#include "store/audit.h"
#include "store/passes.h"

#define REASON_ROLE "role_too_low"        /* ERR_DENIED */
#define REASON_RATE "request_rate"        /* ERR_LIMIT */
#define REASON_BAD_LOGIN "bad_login"      /* ERR_DENIED */
#define REASON_ORG_IN_USE "org_not_empty" /* ERR_PRECONDITION */

enum {
    LOGIN_LASTS_MS = 7 * 24 * HOUR_MS,
    LINK_CODE_LASTS_MS = 2 * 60 * 1000,
    LINK_LOGIN_LASTS_MS = 12 * HOUR_MS,
    PASSWORD_MIN = 8,
    PASSWORD_MAX = 1024,
    GUESS_RETURNS_SECONDS = 6, /* after so long, a client may try one more password for a user */
    RATE_LIMIT_MAX = 1000 * 1000,
    RATE_BURST_SECONDS = 5, /* a full bucket holds the requests of so many seconds */
};

/* NULL-terminated. ROLE_NONE has "". */
extern const char *const role_names[ROLE_COUNT + 1];
/* ROLE_NONE if there is no such role. */
enum role role_named(const char *name);
/* ERR_DENIED, naming the role, unless the caller has it. */
MUST_USE bool role_check(const struct caller *caller, enum role needed, struct refusal *why);

struct team_settings {
    uint32_t rate_limit;             /* requests per second for each organisation; 0 is none */
    char admin_email[EMAIL_MAX + 1]; /* of an operator to make if there is no user; or "" */
    char admin_password[PASSWORD_MAX + 1];
};

/* Once, before any request. */
MUST_USE bool control_set_up_teams(struct control *control, const struct team_settings *settings,
                                   struct error *err);

struct principal {
    struct caller caller;
    struct org org;
    struct token token;
    struct user user; /* who has logged in, owns the key or is acted for; else its id is "" */
    bool federated;   /* a trusted key acts for `user` */
    struct pass pass; /* if it is `traded`, this is what was sent, and all the above is its maker */
};

/* When the token that was sent expires; 0 is never. */
int64_t principal_expiry(const struct principal *who);

/* ERR_DENIED unless the token is valid now. */
MUST_USE bool control_identify(struct control *control, const char *token, struct principal *out,
                               struct error *err);
/* Has a trusted key act for a user. Otherwise ERR_DENIED, and `who` stays as it is. */
MUST_USE bool control_act_for(struct control *control, struct principal *who,
                              const char *org_reference, const char *user_reference,
                              struct error *err);
/* Takes a request from the organisation's allowance or, if `personal`, from the caller's own. */
MUST_USE bool control_meter(struct control *control, const struct principal *who, bool personal,
                            struct refusal *why);

/* A request, as the audit log is to have it. */
struct deed {
    struct principal who;
    struct audit_entry entry; /* the caller fills in action, status, request_id and address */
    bool recorded;
};

/* Adds an id or a name to the entry's target. */
void deed_add_target(struct deed *deed, const char *text);
/* Queues the entry, which is written within a moment. */
void control_record(struct control *control, struct deed *deed);

/* Each of these narrows the list, unless it is NULL or 0. */
struct audit_filter {
    const char *actor;           /* an id, of a token too, or a name */
    const char *action, *target; /* any part */
    const char *outcome, *request_id;
    int64_t since, until;
};

/* "succeeded", "denied" or "failed". */
const char *audit_outcome(const struct audit_entry *entry);
/*
 * Newest first, from below the id in `position`, or from the start if that is "". A long search
 * is cut short, and then leaves in `position` where to go on; otherwise that becomes "".
 */
MUST_USE bool control_list_audit(struct control *control, const struct org *org,
                                 const struct audit_filter *filter, char position[ID_SIZE],
                                 audit_visitor *visit, void *context, struct error *err);

/*
 * The calls below that take a deed record it in the transaction of their change. They leave the
 * least role to the route, and refuse to reach anybody or anything above the caller's own.
 */

/* By id or name. Only an operator finds another than their own. */
MUST_USE bool control_find_org(struct control *control, const struct principal *who,
                               const char *reference, struct org *out, struct error *err);
MUST_USE bool control_list_orgs(struct control *control, const struct principal *who,
                                struct span span, org_visitor *visit, void *context,
                                struct error *err);
MUST_USE bool control_create_org(struct control *control, struct deed *deed, const char *name,
                                 struct org *out, struct refusal *why);
/* Stores its rate limit. */
MUST_USE bool control_revise_org(struct control *control, struct deed *deed, const struct org *org,
                                 struct error *err);
MUST_USE bool control_delete_org(struct control *control, struct deed *deed, const struct org *org,
                                 struct refusal *why);

/* In a change, NULL and ROLE_NONE leave things as they are. */
struct user_request {
    const char *email; /* in a change, an id will do */
    const char *password;
    const char *current_password; /* needed to change one's own */
    enum role role;
    struct wait wait; /* for a turn to hash */
};

MUST_USE bool control_add_user(struct control *control, struct deed *deed, const struct org *org,
                               const struct user_request *request, struct user *out,
                               struct refusal *why);
/* Anybody may change their own password; all else takes an administrator. */
MUST_USE bool control_change_user(struct control *control, struct deed *deed, const struct org *org,
                                  const struct user_request *request, struct user *out,
                                  struct refusal *why);
MUST_USE bool control_remove_user(struct control *control, struct deed *deed, const struct org *org,
                                  const char *reference, struct refusal *why);
MUST_USE bool control_get_user(struct control *control, const struct org *org,
                               const char *reference, struct user *out, struct error *err);
MUST_USE bool control_list_users(struct control *control, const struct org *org, struct span span,
                                 user_visitor *visit, void *context, struct error *err);

/* Takes `email`, `password` and `wait`, and sets `deed->who`. ERR_LIMIT after too many failures. */
MUST_USE bool control_log_in(struct control *control, struct deed *deed,
                             const struct user_request *request, char token[TOKEN_SIZE],
                             struct refusal *why);
/* Gives a code, which can be traded once for a token that stands for the caller's. */
MUST_USE bool control_make_login_link(struct control *control, struct deed *deed, struct pass *out,
                                      char code[TOKEN_SIZE], struct error *err);
/* Sets `deed->who`, and fails as control_log_in does. */
MUST_USE bool control_use_login_link(struct control *control, struct deed *deed, const char *code,
                                     char token[TOKEN_SIZE], struct refusal *why);
/* Ends the calling token, of whatever kind. */
MUST_USE bool control_log_out(struct control *control, struct deed *deed, struct error *err);
/* Ends the tokens that `airlock env` has given, on any server, but for the calling one. */
MUST_USE bool control_end_local_tokens(struct control *control, struct deed *deed,
                                       struct error *err);

struct api_key_request {
    const char *name;
    enum role role;     /* ROLE_NONE is a member's */
    int64_t expires_at; /* 0 is never */
    bool trusted;
};

/* Below an administrator, these reach only the caller's own keys. */
MUST_USE bool control_create_api_key(struct control *control, struct deed *deed,
                                     const struct org *org, const struct api_key_request *request,
                                     struct token *out, char token[TOKEN_SIZE],
                                     struct refusal *why);
MUST_USE bool control_get_api_key(struct control *control, const struct principal *who,
                                  const struct org *org, const char *id, struct token *out,
                                  struct error *err);
MUST_USE bool control_list_api_keys(struct control *control, const struct principal *who,
                                    const struct org *org, struct span span, token_visitor *visit,
                                    void *context, struct error *err);
MUST_USE bool control_revoke_api_key(struct control *control, struct deed *deed,
                                     const struct org *org, const char *id, struct refusal *why);
