#pragma once

#include "image/imager/protocol.h"

/* An image that one side has accepted is accepted by the server, unchanged. */
static inline void check_account(const struct image_info *info)
{
    autobuf struct buf frame = {0};
    wire_begin(&frame, WIRE_OK);
    image_info_put(&frame, info);
    wire_end(&frame, 0);
    autoimageinfo struct image_info copy = {0};
    struct wire_message message;
    struct error err;
    size_t used = 0;
    if (!wire_parse(buf_slice(&frame), &message, &used, &err) ||
        !image_info_get(&message, &copy, &err) || !json_equal(copy.config, info->config) ||
        copy.layer_count != info->layer_count)
        abort();
}
