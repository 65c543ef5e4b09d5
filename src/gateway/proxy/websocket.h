#pragma once

#include "gateway/proxy/state.h"

/* After the handshake: carries frames both ways, and says how the guest's connection should end. */
enum ending websocket_serve(struct proxy *proxy, bool masked);
