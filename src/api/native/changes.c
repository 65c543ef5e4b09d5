#include "api/native/call.h"

const struct route change_routes[] = {
    {0},
};
