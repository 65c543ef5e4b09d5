/* The owner's socket: how the CLI gets a token, although the store holds only hashes. */
#pragma once

#include "api/api.h"

struct owner_server;

/* `options` must outlive it. */
MUST_USE bool owner_server_start(const struct api_options *options, struct owner_server **out,
                                 struct error *err);
/* NULL is ignored. */
void owner_server_stop(struct owner_server *server);
