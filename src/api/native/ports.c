#include "api/native/call.h"

const struct route port_routes[] = {
    {0},
};
