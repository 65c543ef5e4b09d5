#include "api/native/call.h"

const struct route session_routes[] = {
    {0},
};
