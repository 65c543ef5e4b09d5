/* Finding a server, and a token for it. */
#pragma once

#include "base/error.h"

/* Start from {0}. URLs have no trailing slash. */
struct endpoint {
    char *url;
    char *data_url; /* NULL if the server has to be asked */
    char *token;    /* NULL for logging in */
    char *state;    /* the folder of a local server */
    /* What a local server tells other clients; the URLs above are its listeners' addresses. */
    char *public_url, *public_data_url;
    bool from_environment, from_login;
};

/* A row for a command's table of options. */
#define STATE_OPTION(destination)                                                                  \
    {                                                                                              \
        "state", 0, "DIR", "use the local server with this state folder", .text = (destination)    \
    }

/* What to do if no server runs in the state folder. */
enum if_absent {
    IF_ABSENT_FAIL,
    IF_ABSENT_WAIT, /* briefly, for one that was started a moment ago */
    IF_ABSENT_START,
    IF_ABSENT_START_UNATTENDED, /* sudo fails where it would ask for a password */
};

#define autoendpoint __attribute__((cleanup(endpoint_free)))
void endpoint_free(struct endpoint *endpoint);
struct endpoint endpoint_copy(const struct endpoint *endpoint);
/* By the first of: `state_option`, AIRLOCK_URL, AIRLOCK_STATE, a saved login, the usual folder. */
MUST_USE bool endpoint_find(const char *state_option, enum if_absent if_absent,
                            struct endpoint *out, struct error *err);
/* In the folder that config_find_state gives. */
MUST_USE bool endpoint_find_local(const char *state_option, enum if_absent if_absent,
                                  struct endpoint *out, struct error *err);
/* Only by the saved login. Having none is no failure. */
MUST_USE bool endpoint_find_saved(enum if_absent if_absent, struct endpoint *out, bool *found,
                                  struct error *err);
/* With no token: at `url` or, if that is NULL, where endpoint_find would look. */
MUST_USE bool endpoint_find_anonymous(const char *url, const char *state_option,
                                      struct endpoint *out, struct error *err);
/* The name of a variable that keeps a saved login from being used, or NULL. */
const char *endpoint_overriding_variable(void);
/* Asks a local server anew, since a restart can change its ports and token. */
MUST_USE bool endpoint_renew(struct endpoint *endpoint, struct error *err);
