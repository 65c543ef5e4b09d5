/* Whether memory that one host has saved can be restored on another. */
#pragma once

#include "node/node.h"

bool traits_fit(const struct host_traits *saved, const struct host_traits *host);
json_t *traits_to_json(const struct host_traits *traits);
/* What `object` lacks is empty. */
struct host_traits traits_from_json(const json_t *object);
