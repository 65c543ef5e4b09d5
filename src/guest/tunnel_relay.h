/* Moves bytes both ways between one of the host's connections and a socket of the guest. */
#pragma once

#include "guest/connection.h"

struct tunnel_relay;

/* Takes `port_fd`, and drops the connection in the end. */
struct tunnel_relay *tunnel_relay_start(struct connection *host, int port_fd);
/* For the events of the host's socket. */
void tunnel_relay_serve_host(struct tunnel_relay *relay, uint32_t events);
/* Resets the port's connection, unless all went well. NULL is ignored. */
void tunnel_relay_free(struct tunnel_relay *relay);

/* Keeps the kernel from growing the socket's buffers to megabytes. */
void tunnel_bound_buffers(int fd);
