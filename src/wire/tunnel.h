/*
 * A connection to the agent that becomes one to a TCP port of the guest. The host sends nothing
 * between its request and WIRE_OK. After that the connection carries the port's bytes unframed, and
 * its half-closes and resets.
 */
#pragma once

#include "wire/agent_messages.h"

enum {
    AGENT_TUNNEL_OPEN = AGENT_TUNNELS, /* PORT */
};

enum {
    AGENT_TAG_PORT = AGENT_TUNNELS,
};

/* `fd` is as in agent.h. ERR_NOT_FOUND if nothing there takes the connection. */
MUST_USE bool tunnel_open(int fd, uint16_t port, struct wait wait, struct error *err);
/* After a read of 0 bytes: whether the port said so, as opposed to the VM being gone. */
bool tunnel_ended_cleanly(int fd);
/*
 * Closing a link resets it, and drops what the port has not taken yet. This ends our direction, and
 * waits, as far as `wait` allows, for the port to end its own. What it still says is discarded.
 */
void tunnel_finish(int fd, struct wait wait);
/* Once both directions have ended: whether the port has yet to take our last bytes. */
bool tunnel_is_delivering(int fd);
/*
 * Makes the close of any TCP socket a reset, as that of a link always is. A relayed link is a Unix
 * socket, which has no reset: on its reader's end, this makes tunnel_ended_cleanly false.
 */
void tunnel_break(int fd);
