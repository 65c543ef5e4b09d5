#include "guest/watch_requests.h"

message_handler *watch_handler(uint16_t type)
{
    (void)type;
    return NULL;
}
