#include "api/native/call.h"

const struct route stats_routes[] = {{0}};
