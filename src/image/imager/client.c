#include "base/clock.h"
#include "base/text.h"
#include "image/imager/protocol.h"
#include "image/oci/descriptor.h"

#include <sys/stat.h>

enum {
    MAX_LINE_SIZE = KIB,
    MAX_LINES_PER_CALL = 4096,
};

void imager_close(struct imager *imager)
{
    fd_drop(&imager->socket);
}

/* A wait ends only if it has to wait, and an imager that keeps talking would see to that. */
static bool still_wanted(void *context, struct error *err)
{
    const struct wait *wait = context;
    return wait_sleep(0, *wait, err);
}

static bool explain_silence(struct wait wait, struct error *err)
{
    if (err->kind == ERR_CLOSED)
        return fail(
            err, ERR_SYSTEM,
            "the imager ended unexpectedly, perhaps for lack of memory; see " IMAGER_NOTES_FILE
            " in the server's data folder");
    if (err->kind == ERR_TIMEOUT && clock_steady_ms() < wait.deadline_ms)
        return fail(err, ERR_TIMEOUT, "the imager did nothing for %d s", IMAGER_STALL_MS / 1000);
    return false;
}

static void pass_on(const struct imager *imager, struct slice text)
{
    char line[MAX_LINE_SIZE];
    text_printable(line, sizeof(line), text.data, text.size);
    if (imager->say)
        imager->say(imager->context, line);
}

/* A caller acts on some kinds, which are therefore not the imager's to claim. */
static bool take_verdict(const struct wire_message *reply, struct error *err)
{
    if (wire_expect(reply, WIRE_OK, err))
        return true;
    if (err->kind == ERR_CANCELED || err->kind == ERR_CAPACITY || err->kind == ERR_UNUSABLE ||
        err->kind == ERR_UNAVAILABLE)
        err->kind = ERR_SYSTEM;
    return false;
}

/* `request` is a frame that has begun and not ended. `image` is NULL, or takes the reply. */
static bool call(struct imager *imager, struct buf *request, const struct passed_fds *fds,
                 struct image_info *image, struct wait wait, struct error *err)
{
    wire_end(request, 0);
    if (!imager_send(imager->socket, buf_slice(request), fds, wait_within(wait, IMAGER_STALL_MS),
                     err))
        return explain_silence(wait, err);
    autopacket struct wire_packet reply = {0};
    for (size_t lines = 0; still_wanted(&wait, err);) {
        if (!imager_receive(imager->socket, &reply, wait_within(wait, IMAGER_STALL_MS), err))
            return explain_silence(wait, err);
        if (reply.message.type != IMAGER_NOTE)
            return take_verdict(&reply.message, err) &&
                   (!image || image_info_get(&reply.message, image, err));
        struct slice line = wire_bytes(&reply.message, TAG_IMAGE_LINE);
        if (line.size && lines++ < MAX_LINES_PER_CALL)
            pass_on(imager, line);
    }
    return false;
}

static struct buf begin(enum imager_message type)
{
    struct buf request = {0};
    wire_begin(&request, type);
    return request;
}

static bool call_with_file(struct imager *imager, struct buf *request, int fd, struct wait wait,
                           struct error *err)
{
    return call(imager, request, &(struct passed_fds){{fd}, 1}, NULL, wait, err);
}

bool imager_allow_network(int socket, int dialler_channel, int roots, const json_t *bounds,
                          struct wait wait, struct error *err)
{
    autobuf struct buf request = begin(IMAGER_ALLOW_NETWORK);
    autobuf struct buf text = {0};
    json_append(&text, bounds);
    wire_put_bytes(&request, TAG_IMAGE_BOUNDS, buf_slice(&text));
    return call(&(struct imager){socket}, &request,
                &(struct passed_fds){{dialler_channel, roots}, 2}, NULL, wait, err);
}

bool imager_resolve(struct imager *imager, const struct pull_request *pull, struct image_info *out,
                    struct wait wait, struct error *err)
{
    autowipe struct buf request = begin(IMAGER_RESOLVE);
    wire_put_text(&request, TAG_IMAGE_NAME, pull->reference);
    wire_put_number(&request, TAG_IMAGE_PLAIN_HTTP, pull->plain_http);
    wire_put_text(&request, TAG_IMAGE_USERNAME, pull->username);
    /* Last, so that the buffer does not grow and leave a copy behind. */
    wire_put_text(&request, TAG_IMAGE_PASSWORD, pull->password);
    return call(imager, &request, NULL, out, wait, err);
}

static bool check_layer(const struct image_layer *layer, int fd, struct wait wait,
                        struct error *err)
{
    struct stat status;
    char digest[DIGEST_SIZE];
    return (fstat(fd, &status) == 0 || fail_errno(err, "examine it")) &&
           oci_check_size(layer->size, (uint64_t)status.st_size, err) &&
           extent_digest((struct extent){fd, 0, layer->size},
                         (struct tree_pulse){still_wanted, &wait}, digest, err) &&
           oci_check_digest(layer->digest, digest, err);
}

bool imager_fetch(struct imager *imager, const struct image_layer *layer, int to, struct wait wait,
                  struct error *err)
{
    autobuf struct buf request = begin(IMAGER_FETCH);
    wire_put_text(&request, TAG_IMAGE_DIGEST, layer->digest);
    wire_put_number(&request, TAG_IMAGE_SIZE, layer->size);
    return call_with_file(imager, &request, to, wait, err) && check_layer(layer, to, wait, err);
}

bool imager_begin(struct imager *imager, int spool, uint64_t max_size, struct wait wait,
                  struct error *err)
{
    autobuf struct buf request = begin(IMAGER_BEGIN);
    wire_put_number(&request, TAG_IMAGE_SIZE, max_size);
    return call_with_file(imager, &request, spool, wait, err);
}

bool imager_add_ext4(struct imager *imager, int fd, struct wait wait, struct error *err)
{
    autobuf struct buf request = begin(IMAGER_ADD_EXT4);
    return call_with_file(imager, &request, fd, wait, err);
}

bool imager_add_layer(struct imager *imager, int fd, const char *diff_id, struct wait wait,
                      struct error *err)
{
    autobuf struct buf request = begin(IMAGER_ADD_LAYER);
    wire_put_text(&request, TAG_IMAGE_DIGEST, diff_id);
    return call_with_file(imager, &request, fd, wait, err);
}

bool imager_add_archive(struct imager *imager, int fd, int scratch, const char *pick,
                        struct image_info *out, struct wait wait, struct error *err)
{
    autobuf struct buf request = begin(IMAGER_ADD_ARCHIVE);
    wire_put_text(&request, TAG_IMAGE_NAME, pick);
    return call(imager, &request, &(struct passed_fds){{fd, scratch}, 2}, out, wait, err);
}

bool imager_write_ext4(struct imager *imager, int to, struct wait wait, struct error *err)
{
    autobuf struct buf request = begin(IMAGER_WRITE_EXT4);
    return call_with_file(imager, &request, to, wait, err);
}

bool imager_write_selection(struct imager *imager, const struct names *patterns, int to,
                            struct wait wait, struct error *err)
{
    autobuf struct buf request = begin(IMAGER_WRITE_SELECTION);
    for (size_t i = 0; i < patterns->count; i++)
        wire_put_text(&request, TAG_IMAGE_NAME, patterns->name[i]);
    return call_with_file(imager, &request, to, wait, err);
}
