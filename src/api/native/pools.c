#include "api/native/call.h"

const struct route pool_routes[] = {{0}};
