#include "gateway/tls/interception.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

#include <sys/stat.h>

enum {
    MAX_LEAVES = 64,
    MAX_ROOTS_SIZE = 16 * MIB,
    LEAF_REUSE_MS = 24 * 60 * 60 * 1000,
};

struct leaf {
    char *host;
    struct tls_context *context;
    int64_t expires_ms;
};

struct interception {
    pthread_mutex_t mutex;
    struct identity intermediate;
    int roots_fd;
    struct tls_context *client;
    struct leaf leaves[MAX_LEAVES];
    size_t oldest;
};

struct interception *interception_new(const struct identity *intermediate, int roots_fd)
{
    struct interception *interception = must_alloc(sizeof(*interception));
    pthread_mutex_init(&interception->mutex, NULL);
    if (intermediate->certificate && intermediate->key)
        interception->intermediate = (struct identity){must_strdup(intermediate->certificate),
                                                       must_strdup(intermediate->key)};
    interception->roots_fd = fcntl(roots_fd, F_DUPFD_CLOEXEC, 0);
    return interception;
}

static void leaf_free(struct leaf *leaf)
{
    free(leaf->host);
    tls_context_drop(&leaf->context);
}

void interception_free(struct interception *interception)
{
    if (!interception)
        return;
    for (size_t i = 0; i < MAX_LEAVES; i++)
        leaf_free(&interception->leaves[i]);
    tls_context_drop(&interception->client);
    identity_free(&interception->intermediate);
    fd_drop(&interception->roots_fd);
    pthread_mutex_destroy(&interception->mutex);
    free(interception);
}

bool interception_as_host(struct interception *interception, const char *host,
                          struct tls_context **out, struct error *err)
{
    HOLD(&interception->mutex);
    int64_t now = clock_wall_ms();
    for (size_t i = 0; i < MAX_LEAVES; i++) {
        const struct leaf *leaf = &interception->leaves[i];
        if (leaf->host && text_equal(leaf->host, host) && now < leaf->expires_ms) {
            *out = tls_context_share(leaf->context);
            return true;
        }
    }
    autoidentity struct identity identity = {0};
    if (!authority_issue_leaf(&interception->intermediate, (const char *[]){host, NULL}, &identity,
                              err) ||
        !tls_server_context(identity.certificate, identity.key, out, err))
        return false;
    struct leaf *leaf = &interception->leaves[interception->oldest++ % MAX_LEAVES];
    leaf_free(leaf);
    *leaf = (struct leaf){must_strdup(host), tls_context_share(*out), now + LEAF_REUSE_MS};
    return true;
}

static bool load_roots(struct interception *interception, struct error *err)
{
    struct stat status;
    if (fstat(interception->roots_fd, &status) < 0)
        return fail_errno(err, "stat");
    size_t size = (size_t)status.st_size;
    if (size > MAX_ROOTS_SIZE)
        return fail(err, ERR_LIMIT, "they are larger than %d bytes", MAX_ROOTS_SIZE);
    autofree uint8_t *text = must_alloc(size + 1);
    return file_read_at(interception->roots_fd, text, size, 0, err) &&
           tls_client_context((struct slice){text, size}, &interception->client, err);
}

bool interception_as_client(struct interception *interception, struct tls_context **out,
                            struct error *err)
{
    HOLD(&interception->mutex);
    if (!interception->client && !load_roots(interception, err))
        return fail_wrap(err, "the trusted roots");
    *out = tls_context_share(interception->client);
    return true;
}
