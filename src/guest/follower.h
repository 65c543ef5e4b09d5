/* A connection that is attached to a process: its events go out, and its controls come in. */
#pragma once

#include "guest/connection.h"

message_handler handle_attach;
