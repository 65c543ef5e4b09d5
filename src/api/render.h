/* The JSON that the management API and the data plane share. Each result is a new reference. */
#pragma once

#include "control/session.h"
#include "wire/watches.h"

extern const char *const file_event_names[FILE_EVENT_OVERFLOW];

/* A Command. `token` is the attach token that was just issued. */
json_t *render_command(const struct session *session, const char *token);
/* A Session. Without a token, its `attach` is null. */
json_t *render_session(const struct session *session, const char *token);
/* "exited", "signaled", "timed_out" or "unknown". */
const char *render_exit_status(const struct process_exit *exit);
/* Adds "cause" to `object` if the exit has one. */
void render_exit_cause(json_t *object, const struct process_exit *exit);
/* RFC 3339, or null for 0. */
json_t *render_time(int64_t wall_ms);
/* Adds field, reason, state and wake, as far as they apply. `sandbox_id` may be NULL. */
void render_facts(json_t *object, const struct refusal *why, const char *sandbox_id);
/* The same as [{key,value}]. */
json_t *render_details(const struct refusal *why, const char *sandbox_id);
