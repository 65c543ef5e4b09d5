#pragma once

#include "node/dialling.h"
#include "node/trust.h"

/* As start_imager in node.h. */
MUST_USE bool imaging_start(struct dialling *dialling, const struct trust *trust, bool network,
                            int *socket, struct wait wait, struct error *err);
