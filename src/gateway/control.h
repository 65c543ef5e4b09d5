/* The gateway's side of its control socket. The client's is in gateway.h. */
#pragma once

#include "gateway/state.h"

/* Answers the one request of a connection. */
void control_serve(struct gateway *gateway, int client);
