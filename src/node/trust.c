#include "node/trust.h"

#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "wire/machine.h"

#include <openssl/pem.h>
#include <sys/mman.h>

enum {
    /* They must fit into one message to the agent. */
    HOST_ROOTS_MAX_SIZE = WIRE_MAX_FRAME - 64 * KIB
};

static const char *const host_bundles[] = {
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
};

/* The stores are binary, and come in two formats, so the template's own tools write them. */
const char trust_java_script[] =
    "store=/etc/pki/ca-trust/extracted/java/cacerts\n"
    "[ -f $store ] && p11-kit extract --format=java-cacerts --filter=ca-anchors --overwrite "
    "--purpose server-auth $store\n"
    "for home in /usr/lib/jvm/* /usr/java/* /usr/local/* /opt/* /opt/*/* /opt/*/lib/jvm "
    "/root/.sdkman/candidates/java/* /home/*/.sdkman/candidates/java/*; do\n"
    "  [ -x \"$home/bin/keytool\" ] || continue\n"
    "  for store in \"$home/lib/security/cacerts\" \"$home/jre/lib/security/cacerts\"; do\n"
    "    [ -f \"$store\" ] && ! grep -q airlock \"$store\" &&\n"
    "      \"$home/bin/keytool\" -J-XX:-UsePerfData -importcert -noprompt -alias airlock "
    "-file " GUEST_ROOT_CERTIFICATE " -keystore \"$store\" -storepass changeit\n"
    "  done\n"
    "done\n";

static void read_host_roots(struct buf *out)
{
    struct error err;
    for (size_t i = 0; i < COUNT_OF(host_bundles); i++) {
        if (file_read(AT_FDCWD, host_bundles[i], HOST_ROOTS_MAX_SIZE, out, &err))
            return;
        if (err.sys != ENOENT)
            break;
    }
    buf_clear(out);
    log_warning("without the host's root certificates, intercepted TLS reaches no public host: %s",
                err.sys == ENOENT ? "install ca-certificates" : err.text);
}

static bool seal_origin_roots(struct trust *trust, struct slice extra, struct error *err)
{
    autobuf struct buf all = {0};
    buf_printf(&all, "%s\n", buf_text(&trust->host_roots));
    buf_append(&all, extra.data, extra.size);
    int fd = trust->origin_roots = memfd_create("roots", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    return (fd >= 0 || fail_errno(err, "create a file for root certificates")) &&
           file_write_at(fd, all.data, all.size, 0, err) &&
           (fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL) == 0 ||
            fail_errno(err, "seal the root certificates"));
}

static bool hash_subject(struct trust *trust, struct error *err)
{
    BIO *text = BIO_new_mem_buf(trust->root.certificate, -1);
    X509 *certificate = text ? PEM_read_bio_X509(text, NULL, NULL, NULL) : NULL;
    BIO_free(text);
    if (!certificate)
        return fail(err, ERR_INVALID, "the root certificate is damaged");
    trust->subject_hash = (uint32_t)X509_subject_name_hash(certificate);
    X509_free(certificate);
    return true;
}

static bool take_root(struct trust *trust, const struct identity *root, struct error *err)
{
    if (root) {
        trust->root = (struct identity){must_strdup(root->certificate), must_strdup(root->key)};
        return true;
    }
    autoclose int folder = -1;
    return file_open(AT_FDCWD, ".", O_RDONLY | O_DIRECTORY, &folder, err) &&
           authority_open(folder, &trust->root, err);
}

bool trust_open(struct trust *trust, const struct identity *root, struct slice extra_roots,
                struct error *err)
{
    *trust = (struct trust){.origin_roots = -1};
    read_host_roots(&trust->host_roots);
    return take_root(trust, root, err) && hash_subject(trust, err) &&
           seal_origin_roots(trust, extra_roots, err);
}

void trust_close(struct trust *trust)
{
    identity_free(&trust->root);
    buf_free(&trust->host_roots);
    fd_drop(&trust->origin_roots);
}

struct agent_trust trust_for_guest(const struct trust *trust)
{
    return (struct agent_trust){text_slice(trust->root.certificate), trust->subject_hash,
                                buf_slice(&trust->host_roots)};
}
