#include "image/oci/registry.h"

#include "base/clock.h"
#include "base/text.h"
#include "image/oci/find.h"

#define MANIFEST_TYPES                                                                             \
    "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, "        \
    "application/vnd.docker.distribution.manifest.list.v2+json, "                                  \
    "application/vnd.docker.distribution.manifest.v2+json"

enum {
    PROGRESS_EVERY_MS = 5000
};

static bool locate(const struct registry *registry, const char *kind, const char *name,
                   struct location *out, struct error *err)
{
    const char *host = registry->reference.registry;
    autofree char *url =
        must_format("%s://%s/v2/%s/%s/%s", registry->requester.plain_http ? "http" : "https",
                    text_equal(host, "docker.io") ? "registry-1.docker.io" : host,
                    registry->reference.repository, kind, name);
    return location_move(out, url, err) || fail_wrap(err, "the registry");
}

/*
 * A token may expire at any time, so a refusal is final only if nothing has come since the last
 * one. Another origin's challenge is never answered: it could name any service for the login.
 */
static bool get_authorized(struct registry *registry, struct get get, struct error *err)
{
    struct login *login = &registry->login;
    autoanswer struct answer answer = {0};
    struct origin from;
    for (uint64_t renewals = 0, size_at_renewal = 0;; renewals++) {
        get.authorization = login->authorization.size ? buf_text(&login->authorization) : NULL;
        if (!request_get(&registry->requester, &get, &answer, &from, err))
            return false;
        if (answer.status == 200 || answer.status == 206)
            return true;
        if (!origin_equal(&from, &get.location->origin))
            return fail(err, ERR_PROTOCOL, "%s redirects to %s, which answered %ld",
                        get.location->origin.name, from.name, answer.status);
        if (answer.status != 401 || (renewals && get.body->size <= size_at_renewal) ||
            renewals == REQUEST_MAX_TRIES)
            return login_explain(login, &answer, &from, err);
        size_at_renewal = get.body->size;
        if (!login_answer(login, &registry->requester, &answer, &from,
                          registry->reference.repository, registry->pulse, err))
            return false;
    }
}

static bool get_document(struct registry *registry, enum oci_document kind, const char *name,
                         uint64_t max_size, struct buf *out, struct error *err)
{
    autolocation struct location location = {0};
    const struct get get = {&location, kind == OCI_MANIFEST ? MANIFEST_TYPES : NULL,
                            .body = &(struct body){out, .max_size = max_size},
                            .pulse = registry->pulse};
    return locate(registry, kind == OCI_MANIFEST ? "manifests" : "blobs", name, &location, err) &&
           get_authorized(registry, get, err);
}

static bool load(void *registry, enum oci_document kind, const struct oci_descriptor *what,
                 struct buf *out, struct error *err)
{
    autofree char *name = must_format(OCI_SHA256 "%s", what->digest);
    return get_document(registry, kind, name, what->size, out, err);
}

static bool find_image(struct registry *registry, struct image_info *out, struct error *err)
{
    const char *pinned = registry->reference.digest;
    autofree char *name =
        *pinned ? must_format(OCI_SHA256 "%s", pinned) : must_strdup(registry->reference.tag);
    autobuf struct buf text = {0};
    if (!get_document(registry, OCI_MANIFEST, name, OCI_MAX_MANIFEST_SIZE, &text, err))
        return false;
    char digest[DIGEST_SIZE];
    digest_bytes(digest, buf_slice(&text));
    if (*pinned && !oci_check_digest(pinned, digest, err))
        return fail_wrap(err, "the image's manifest");
    return oci_find_image((struct oci_source){load, registry}, buf_slice(&text), out, err);
}

bool registry_resolve(struct registry *registry, const struct pull_request *request,
                      struct image_info *out, struct error *err)
{
    registry->requester.plain_http = request->plain_http;
    return image_reference_parse(request->reference, &registry->reference, err) &&
           login_set(&registry->login, request->username, request->password, err) &&
           find_image(registry, out, err);
}

struct download {
    struct registry *registry;
    const struct oci_descriptor *layer;
    struct body body;
    int64_t told_ms;
};

static bool tell_progress(void *context, struct error *err)
{
    struct download *download = context;
    const struct registry *registry = download->registry;
    int64_t now = clock_steady_ms();
    if (now - download->told_ms >= PROGRESS_EVERY_MS) {
        autofree char *line =
            must_format("%.12s: %.1f of %.1f MiB", download->layer->digest,
                        (double)download->body.size / MIB, (double)download->layer->size / MIB);
        registry->requester.say(registry->requester.context, line);
        download->told_ms = now;
    }
    return registry->pulse.beat(registry->pulse.context, err);
}

bool registry_fetch(struct registry *registry, const struct oci_descriptor *layer, int to,
                    struct error *err)
{
    if (!*registry->reference.text)
        return fail(err, ERR_CONFLICT, "no image has been resolved");
    struct download download = {
        registry, layer, {.fd = to, .max_size = layer->size}, clock_steady_ms()};
    autolocation struct location location = {0};
    autofree char *name = must_format(OCI_SHA256 "%s", layer->digest);
    const struct get get = {&location, .body = &download.body, .pulse = {tell_progress, &download}};
    return locate(registry, "blobs", name, &location, err) && get_authorized(registry, get, err);
}
