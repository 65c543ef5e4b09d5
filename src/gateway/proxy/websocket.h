#pragma once

#include "gateway/proxy/session.h"

/* After the handshake: carries frames both ways, and says how the guest's connection should end. */
enum ending websocket_serve(struct session *session, bool masked);
