/* The log as one JSON object per line, each with what its thread is working for. */
#pragma once

#include "base/json.h"

/* Before there are threads. */
void log_use_json(void);
bool log_uses_json(void);
/* A record of routine work, which the plain log leaves out. Takes over `fields`, an object. */
void log_event(const char *message, json_t *fields);
