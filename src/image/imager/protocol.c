#include "image/imager/protocol.h"

#include "base/text.h"
#include "image/oci/descriptor.h"
#include "image/oci/settings.h"

enum {
    DIGEST_WIDTH = DIGEST_SIZE - 1,
    LAYER_SIZE_WIDTH = 8,
};

bool imager_send(int socket, struct slice frame, const struct passed_fds *fds, struct wait wait,
                 struct error *err)
{
    if (frame.size > WIRE_MAX_FRAME)
        return fail(err, ERR_LIMIT, "a message to or from the imager is larger than %d bytes",
                    WIRE_MAX_FRAME);
    for (struct reader rest = rd_start(frame); rest.left; fds = NULL)
        if (!io_send_packet(socket, rd_take(&rest, MIN_OF(rest.left, WIRE_MAX_PACKET)), fds, wait,
                            err))
            return false;
    return true;
}

bool imager_receive(int socket, struct wire_packet *out, struct wait wait, struct error *err)
{
    passed_fds_drop(&out->fds);
    if (!io_receive_packet(socket, &out->bytes, WIRE_MAX_PACKET, &out->fds, wait, err))
        return false;
    autobuf struct buf more = {0};
    for (size_t used = 0; wire_parse(buf_slice(&out->bytes), &out->message, &used, err);) {
        if (used == out->bytes.size)
            return true;
        if (used || out->bytes.size % WIRE_MAX_PACKET)
            return fail(err, ERR_PROTOCOL, "a message does not fill its packets");
        if (!io_receive_packet(socket, &more, WIRE_MAX_PACKET, NULL, wait, err))
            return false;
        buf_append(&out->bytes, more.data, more.size);
    }
    return false;
}

static void put_setting(void *out, enum setting setting, const char *text)
{
    wire_put_text(out, (uint16_t)(TAG_IMAGE_SETTING + setting), text);
}

void image_info_put(struct buf *out, const struct image_info *info)
{
    wire_put_text(out, TAG_IMAGE_DIGEST, info->digest);
    wire_put_text(out, TAG_IMAGE_CONFIG_DIGEST, info->config_digest);
    for (size_t i = 0; i < info->layer_count; i++) {
        autobuf struct buf layer = {0};
        buf_printf(&layer, "%s%s", info->layer[i].digest, info->layer[i].diff_id);
        buf_append_be(&layer, info->layer[i].size, LAYER_SIZE_WIDTH);
        wire_put_bytes(out, TAG_IMAGE_LAYER, buf_slice(&layer));
    }
    settings_walk(info->config, put_setting, out);
}

static bool get_digest(struct slice bytes, char out[DIGEST_SIZE])
{
    if (bytes.size != DIGEST_WIDTH)
        return false;
    memcpy(out, bytes.data, DIGEST_WIDTH);
    out[DIGEST_WIDTH] = 0;
    return digest_valid(out);
}

static bool get_layer(struct slice bytes, struct image_info *out)
{
    if (out->layer_count == IMAGE_MAX_LAYERS)
        return false;
    struct image_layer *layer = &out->layer[out->layer_count++];
    struct reader reader = rd_start(bytes);
    if (!get_digest(rd_take(&reader, DIGEST_WIDTH), layer->digest) ||
        !get_digest(rd_take(&reader, DIGEST_WIDTH), layer->diff_id))
        return false;
    layer->size = rd_be(&reader, LAYER_SIZE_WIDTH);
    return !reader.bad && !reader.left && layer->size <= OCI_MAX_BLOB_SIZE;
}

bool image_info_get(const struct wire_message *message, struct image_info *out, struct error *err)
{
    struct settings settings = settings_new();
    image_info_free(out);
    out->config = settings.config;
    out->layer_count = 0;
    bool sound = get_digest(wire_bytes(message, TAG_IMAGE_DIGEST), out->digest) &&
                 get_digest(wire_bytes(message, TAG_IMAGE_CONFIG_DIGEST), out->config_digest);
    struct reader fields = rd_start(message->fields);
    for (struct wire_field field; sound && wire_next(&fields, &field);) {
        if (field.tag == TAG_IMAGE_LAYER)
            sound = get_layer(field.value, out);
        else if (field.tag >= TAG_IMAGE_SETTING && field.tag < TAG_IMAGE_SETTING + SETTING_COUNT)
            sound = settings_add(&settings, field.tag - TAG_IMAGE_SETTING, field.value, err);
    }
    return sound || fail(err, ERR_PROTOCOL, "the imager's account of the image is malformed");
}
