#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "image/imager/protocol.h"
#include "image/oci/archive.h"
#include "image/oci/registry.h"

#include <sys/stat.h>

enum {
    BEAT_EVERY_MS = 1000
};

/* Its first request decides whether it pulls or unpacks. */
enum mode {
    MODE_NEW,
    MODE_PULLING,
    MODE_UNPACKING,
};

struct service {
    int socket;
    enum mode mode;
    int64_t beaten_ms;
    struct tree_pulse pulse;

    int dialler;
    struct bounds bounds;
    struct registry registry;

    struct tree *tree;
    uint64_t max_size;
    int spool, origin; /* the tree borrows them */
};

static bool send_note(struct service *service, const char *line, struct error *err)
{
    autobuf struct buf note = {0};
    wire_begin(&note, IMAGER_NOTE);
    wire_put_text(&note, TAG_IMAGE_LINE, line);
    wire_end(&note, 0);
    service->beaten_ms = clock_steady_ms();
    return imager_send(service->socket, buf_slice(&note), NULL, wait_until_canceled(-1), err);
}

static bool beat(void *context, struct error *err)
{
    struct service *service = context;
    return clock_steady_ms() - service->beaten_ms < BEAT_EVERY_MS || send_note(service, NULL, err);
}

static void say(void *service, const char *line)
{
    struct error the_next_beat_fails_too;
    IGNORE(send_note(service, line, &the_next_beat_fails_too));
}

/* "" if it is missing. */
static char *copy_text(struct slice text)
{
    return must_strndup((const char *)text.data, text.size);
}

static bool whole_file(int fd, struct extent *out, struct error *err)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return fail_errno(err, "examine a file");
    *out = (struct extent){fd, 0, (uint64_t)status.st_size};
    return true;
}

struct job {
    struct service *service;
    const struct wire_message *request;
    int *fd;
    struct buf *reply; /* a frame that has begun */
};

static bool allow_network(struct job job, struct error *err)
{
    struct service *service = job.service;
    service->mode = MODE_PULLING;
    service->dialler = fd_move(&job.fd[0]);
    service->registry = (struct registry){{.say = say, .context = service}, service->pulse};
    json_auto_t *bounds = NULL;
    return json_parse(wire_bytes(job.request, TAG_IMAGE_BOUNDS), &bounds, err) &&
           bounds_parse(bounds, &service->bounds, NULL, err) &&
           transport_open(service->dialler, &service->bounds, job.fd[1],
                          &service->registry.requester.transport, err);
}

static bool resolve(struct job job, struct error *err)
{
    autofree char *reference = copy_text(wire_bytes(job.request, TAG_IMAGE_NAME));
    autofree char *username = copy_text(wire_bytes(job.request, TAG_IMAGE_USERNAME));
    autofree char *password = copy_text(wire_bytes(job.request, TAG_IMAGE_PASSWORD));
    const struct pull_request pull = {reference, username, password,
                                      wire_number(job.request, TAG_IMAGE_PLAIN_HTTP)};
    autoimageinfo struct image_info info = {0};
    if (!registry_resolve(&job.service->registry, &pull, &info, err))
        return false;
    image_info_put(job.reply, &info);
    return true;
}

static bool fetch(struct job job, struct error *err)
{
    struct oci_descriptor layer = {.size = wire_number(job.request, TAG_IMAGE_SIZE)};
    if (!wire_text(job.request, TAG_IMAGE_DIGEST, layer.digest, DIGEST_SIZE) ||
        !digest_valid(layer.digest))
        return fail(err, ERR_INVALID, "its digest is malformed");
    return registry_fetch(&job.service->registry, &layer, job.fd[0], err);
}

static bool begin(struct job job, struct error *err)
{
    (void)err;
    struct service *service = job.service;
    service->mode = MODE_UNPACKING;
    service->max_size = wire_number(job.request, TAG_IMAGE_SIZE);
    service->spool = fd_move(&job.fd[0]);
    service->tree = tree_new(
        service->spool, (struct tree_limits){service->max_size, IMAGE_MAX_ENTRIES}, service->pulse);
    return true;
}

static bool add_ext4(struct job job, struct error *err)
{
    if (job.service->origin >= 0)
        return fail(err, ERR_CONFLICT, "the tree has a filesystem already");
    job.service->origin = fd_move(&job.fd[0]);
    return tree_add_ext4(job.service->tree, job.service->origin, err);
}

static bool apply(struct tree *tree, struct extent layer, const char *diff_id, struct error *err)
{
    char found[DIGEST_SIZE];
    return tree_add_layer(tree, layer, found, err) &&
           (!*diff_id || oci_check_digest(diff_id, found, err) || fail_wrap(err, "once unpacked"));
}

static bool add_layer(struct job job, struct error *err)
{
    autofree char *diff_id = copy_text(wire_bytes(job.request, TAG_IMAGE_DIGEST));
    struct extent layer;
    return whole_file(job.fd[0], &layer, err) && apply(job.service->tree, layer, diff_id, err);
}

static bool add_archive(struct job job, struct error *err)
{
    struct service *service = job.service;
    autofree char *pick = copy_text(wire_bytes(job.request, TAG_IMAGE_NAME));
    autoimageinfo struct image_info info = {0};
    struct extent whole, layers[IMAGE_MAX_LAYERS];
    bool compressed = false;
    if (!whole_file(job.fd[0], &whole, err) ||
        !extent_decompress(whole, job.fd[1], service->max_size, service->pulse, &compressed, err) ||
        !oci_archive_read(job.fd[compressed], *pick ? pick : NULL, service->pulse, &info, layers,
                          err))
        return false;
    for (size_t i = 0; i < info.layer_count; i++)
        if (!apply(service->tree, layers[i], info.layer[i].diff_id, err))
            return fail_wrap(err, "layer %zu", i + 1);
    image_info_put(job.reply, &info);
    return true;
}

static bool write_ext4(struct job job, struct error *err)
{
    return tree_write_ext4(job.service->tree, job.fd[0], err);
}

static bool write_selection(struct job job, struct error *err)
{
    autonames struct names patterns = {0};
    struct reader fields = rd_start(job.request->fields);
    for (struct wire_field field; wire_next(&fields, &field);) {
        autofree char *pattern = copy_text(field.value);
        if (field.tag == TAG_IMAGE_NAME)
            names_add(&patterns, pattern);
    }
    return tree_write_selection(job.service->tree, &patterns, job.fd[0], err);
}

static const struct handler {
    enum imager_message type;
    enum mode mode;
    size_t fd_count;
    bool (*run)(struct job job, struct error *err);
} handlers[] = {
    {IMAGER_ALLOW_NETWORK, MODE_NEW, 2, allow_network},
    {IMAGER_RESOLVE, MODE_PULLING, 0, resolve},
    {IMAGER_FETCH, MODE_PULLING, 1, fetch},
    {IMAGER_BEGIN, MODE_NEW, 1, begin},
    {IMAGER_ADD_EXT4, MODE_UNPACKING, 1, add_ext4},
    {IMAGER_ADD_LAYER, MODE_UNPACKING, 1, add_layer},
    {IMAGER_ADD_ARCHIVE, MODE_UNPACKING, 2, add_archive},
    {IMAGER_WRITE_EXT4, MODE_UNPACKING, 1, write_ext4},
    {IMAGER_WRITE_SELECTION, MODE_UNPACKING, 1, write_selection},
};

static bool perform(struct service *service, struct wire_packet *request, struct buf *reply,
                    struct error *err)
{
    for (const struct handler *at = handlers; at < handlers + COUNT_OF(handlers); at++)
        if (at->type == request->message.type && at->mode == service->mode &&
            at->fd_count == request->fds.count)
            return at->run((struct job){service, &request->message, request->fds.fd, reply}, err);
    return fail(err, ERR_CONFLICT, "the imager cannot take request %u now", request->message.type);
}

/* False also after a request has failed, since that leaves the tree unusable. */
static bool serve_request(struct service *service, int *status)
{
    autopacket struct wire_packet request = {0};
    autobuf struct buf reply = {0};
    struct error err;
    if (!imager_receive(service->socket, &request, wait_until_canceled(-1), &err)) {
        *status = err.kind == ERR_CLOSED ? EXIT_SUCCESS : EXIT_FAILURE;
        if (*status)
            log_error("imager: %s", err.text);
        return false;
    }
    wire_begin(&reply, WIRE_OK);
    bool done = perform(service, &request, &reply, &err);
    wire_end(&reply, 0);
    if (!done) {
        buf_clear(&reply);
        wire_put_error(&reply, &err);
    }
    passed_fds_drop(&request.fds);
    return imager_send(service->socket, buf_slice(&reply), NULL, wait_until_canceled(-1), &err) &&
           done;
}

int imager_serve(int socket)
{
    struct service service = {socket, .pulse = {beat, &service}, .dialler = -1, .spool = -1,
                              .origin = -1};
    int status = EXIT_SUCCESS;
    while (serve_request(&service, &status))
        continue;
    tree_free(&service.tree);
    login_free(&service.registry.login);
    transport_close(service.registry.requester.transport);
    bounds_free(&service.bounds);
    fd_drop(&service.dialler);
    fd_drop(&service.spool);
    fd_drop(&service.origin);
    return status;
}
