#pragma once

#include "guest/connection.h"

/* NULL for a type that is not known. */
message_handler *build_handler(uint16_t type);
