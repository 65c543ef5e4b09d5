#include "api/native/call.h"

const struct route file_routes[] = {
    {0},
};
