/* The pools that clients and the operator have asked for, and keeping the node to them. */
#pragma once

#include "control/control.h"

struct pools;

/* The controller's own. Once the node has started: gives it the stored pools, and the flag's. */
MUST_USE bool pools_open(struct control *control, uint32_t stock_size, struct pools **out,
                         struct error *err);
/* `pools` may be NULL. */
void pools_close(struct pools *pools);
