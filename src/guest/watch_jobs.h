/* What lookouts do. */
#pragma once

#include "guest/lookout.h"

/* The main function of LOOKOUT_PROGRAM. */
int watch_main(void);

/* Each is in the file of its name, and returns only if it could not begin. */
void watch_job(struct worker *worker, const struct wire_message *request, struct error *err);
void changes_job(struct worker *worker, const struct wire_message *request, struct error *err);
