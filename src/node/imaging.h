#pragma once

#include "base/json.h"
#include "node/dialling.h"
#include "node/trust.h"

/* As start_imager in node.h. */
MUST_USE bool imaging_start(struct dialling *dialling, const struct trust *trust,
                            const json_t *bounds, int *socket, struct wait wait, struct error *err);
