#include "guest/file_requests.h"

message_handler *file_handler(uint16_t type)
{
    (void)type;
    return NULL;
}
