/* What the host's requests to an agent have in common. */
#pragma once

#include "wire/agent_decode.h"

/* Ends the one frame in `frame`, and sends it. */
MUST_USE bool agent_send(int fd, struct buf *frame, struct wait wait, struct error *err);
/*
 * Whether wire_read would have to read. That looks at its `wait` only when it has to sleep, which a
 * flooding guest can prevent, so this is the time for its caller to look.
 */
bool inbox_needs_bytes(const struct wire_inbox *inbox);
/* As wire_read, but no flood holds it much beyond `wait`. After a timeout, the caller may poll. */
MUST_USE bool agent_receive(int fd, struct wire_inbox *inbox, struct wire_message *out,
                            struct wait wait, struct error *err);
/* A request whose whole answer is WIRE_OK. */
MUST_USE bool agent_call(int fd, struct buf *request, struct wait wait, struct error *err);
