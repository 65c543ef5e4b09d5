/* Signed URLs: the right to read or to write one path, without the sandbox's token. */
#pragma once

#include "api/envd/call.h"

/* As envd_authenticate. Fills in an address that names no sandbox. */
MUST_USE bool envd_check_signature(struct envd_call *call, const char *operation);
