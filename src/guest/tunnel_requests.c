#include "guest/tunnel_requests.h"

message_handler *tunnel_handler(uint16_t type)
{
    (void)type;
    return NULL;
}
