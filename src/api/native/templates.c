#include "api/native/call.h"

const struct route template_routes[] = {{0}};
