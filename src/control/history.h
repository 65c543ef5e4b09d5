/* A sandbox's past. As in control.h. Reading it is not activity, and wakes nothing. */
#pragma once

#include "control/control.h"
#include "store/samples.h"

/*
 * Samples are taken only here: one now, if the sandbox runs, that time is asked about, and this
 * second has none yet. The visitor must make no control call.
 */
MUST_USE bool control_list_samples(struct control *control, const struct caller *caller,
                                   const char *sandbox_id, int64_t from, int64_t to,
                                   sample_visitor *visit, void *context, struct wait wait,
                                   struct error *err);
/* Its operations that ended at `since` or later, even once it is deleted. Likewise. */
MUST_USE bool control_list_ended(struct control *control, const struct caller *caller,
                                 const char *sandbox_id, int64_t since, operation_visitor *visit,
                                 void *context, struct error *err);
