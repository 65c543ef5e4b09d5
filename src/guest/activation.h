/* What the guest does before it is captured, and after it is restored or resumed. */
#pragma once

#include "guest/connection.h"

MUST_USE bool activation_open(struct error *err);
message_handler handle_activate;
message_handler handle_freeze;
