/* What lasts from a client's first message to its last: the server, and the first sandbox. */
#pragma once

#include "cli/creation.h"
#include "cli/janitor.h"
#include "cli/mcp/holdings.h"
#include "cli/mcp/streams.h"

/* What the person chose. */
struct mcp_settings {
    struct creation *creation;                     /* prepared */
    const char *attach_to, *state, *user, *folder; /* each may be NULL */
    bool keep;
    uint32_t max_sandboxes, max_checkpoints;
};

/* Start from {0}, and keep it in place. */
struct mcp_session {
    const struct mcp_settings *settings;
    struct holdings holdings;
    struct janitor janitor;
    int ending;          /* an event, for work that one call's cancellation must not cut short */
    bool has_stragglers; /* calls that outlasted the end */

    pthread_mutex_t opening; /* guards these two, and the settings' creation */
    struct endpoint endpoint;
    bool is_open;

    pthread_mutex_t policy_lock; /* held from reading the first policy until forks have it */

    pthread_mutex_t process_lock;
    json_t *processes; /* by name, oldest first */
    uint32_t process_serial;
};

/* Needs no server. Forks, so only before there are threads. */
MUST_USE bool mcp_session_begin(struct mcp_session *session, const struct mcp_settings *settings,
                                const struct mcp_streams *streams, struct error *err);
/* Points `client` at the server. The first call makes the first sandbox, or finds it. */
MUST_USE bool mcp_session_open(struct mcp_session *session, struct client *client,
                               struct error *err);
/* Deletes what was made, unless it is to be kept. Reports a failure itself. */
bool mcp_session_end(struct mcp_session *session);
void mcp_session_free(struct mcp_session *session);

/*
 * For a sandbox whose session and janitor may both be lost: it rests, and at last it goes. It never
 * wakes by itself, or a call under way would undo the person's pause.
 */
json_t *mcp_idle_policy(const struct mcp_settings *settings);
/* The string that tells a model about its sandbox. Only before the first call. */
json_t *mcp_instructions(const struct mcp_settings *settings);
