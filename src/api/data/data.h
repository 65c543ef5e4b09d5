/* The data plane: what a session's attach token opens, as server-sent events or a WebSocket. */
#pragma once

#include "base/json.h"
#include "http/server.h"

struct control;
struct session;

/* For http_server_start. `control` must outlive the server. */
struct http_service data_service(struct control *control);

/*
 * Answers the creation of a command with 201 and its event stream, led by the event `command`,
 * which holds `command` (borrowed). A start that fails is an `error` event.
 */
void data_stream_command(struct control *control, struct http_exchange *exchange,
                         const struct session *session, json_t *command);
