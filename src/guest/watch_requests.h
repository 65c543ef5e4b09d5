#pragma once

#include "guest/connection.h"

/* NULL for a type that is not one of these. */
message_handler *watch_handler(uint16_t type);
