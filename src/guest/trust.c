#include "guest/trust.h"

#include "base/text.h"
#include "guest/files.h"
#include "wire/machine.h"

#include <limits.h>

#define USUAL_BUNDLE "/etc/ssl/certs/ca-certificates.crt"
#define USUAL_ANCHOR "/usr/local/share/ca-certificates/airlock.crt"
#define HASHED_FOLDER "/etc/ssl/certs"
#define NAMED_LINK "airlock.pem"
#define SUDO_FOLDER "/etc/sudoers.d"
#define SUDO_RULE "Defaults env_keep += \"SSL_CERT_FILE REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS\"\n"

enum {
    BUNDLE_MAX_SIZE = 16 * MIB,
    SAME_HASH_MAX = 10,
};

/* The first that holds a certificate is the one that the variables name. */
static const char *const bundles[] = {
    USUAL_BUNDLE,                                        /* Debian, Alpine, Arch */
    "/etc/pki/tls/certs/ca-bundle.crt",                  /* Red Hat */
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", /* Red Hat */
    "/etc/pki/ca-trust/extracted/openssl/ca-bundle.trust.crt",
    "/etc/ssl/ca-bundle.pem", /* SUSE */
    "/etc/ssl/cert.pem",      /* Alpine */
};

/* Where tools other than Debian's and Alpine's look when they make the bundles anew. */
static const char *const anchor_folders[] = {
    "/etc/pki/ca-trust/source/anchors",
    "/etc/pki/trust/anchors",
    "/etc/ca-certificates/trust-source/anchors",
};

static const char *main_bundle;

static bool put_file(const char *top, const char *name, struct slice contents, mode_t mode,
                     struct error *err)
{
    autofree char *path = must_format("%s%s", top, name);
    return files_put(path, contents, mode, err);
}

static bool exists(const char *top, const char *name)
{
    autofree char *path = must_format("%s%s", top, name);
    return file_exists(AT_FDCWD, path);
}

/* Through links, of which several may lead to one file. */
static bool extend_bundle(const char *top, const char *name, struct slice root, struct error *err)
{
    autofree char *path = must_format("%s%s", top, name);
    autobuf struct buf bundle = {0};
    struct error absent;
    if (!files_read(path, BUNDLE_MAX_SIZE, &bundle, &absent) ||
        !strstr(buf_text(&bundle), "-----BEGIN "))
        return true;
    if (!main_bundle)
        main_bundle = name;
    if (memmem(bundle.data, bundle.size, root.data, root.size))
        return true;
    autoclose int file = -1;
    bool ends_line = bundle.data[bundle.size - 1] == '\n';
    off_t end = (off_t)bundle.size - ends_line;
    if (!file_open(AT_FDCWD, path, O_WRONLY, &file, err))
        return false;
    if (file_write_at(file, "\n", 1, end, err) &&
        file_write_at(file, root.data, root.size, end + 1, err))
        return true;
    /* Half a certificate would make OpenSSL refuse the whole bundle. */
    IGNORE(ftruncate(file, (off_t)bundle.size));
    return fail_wrap(err, "add to %s", name);
}

/* With our root alone in it, programs that bring their own would lose them to the variables. */
static bool make_bundle(const char *top, const struct agent_trust *trust, struct error *err)
{
    autobuf struct buf bundle = {0};
    buf_append(&bundle, trust->root.data, trust->root.size);
    buf_append(&bundle, trust->public_roots.data, trust->public_roots.size);
    if (!put_file(top, USUAL_BUNDLE, buf_slice(&bundle), 0644, err))
        return false;
    main_bundle = USUAL_BUNDLE;
    return true;
}

static bool add_to_bundles(const char *top, const struct agent_trust *trust, struct error *err)
{
    main_bundle = NULL;
    bool added = true;
    for (size_t i = 0; i < COUNT_OF(bundles); i++)
        added &= extend_bundle(top, bundles[i], trust->root, err);
    return main_bundle ? added : make_bundle(top, trust, err);
}

/* The usual one is made even where nothing reads it yet, for a package that is installed later. */
static bool add_anchors(const char *top, struct slice root, struct error *err)
{
    bool added = put_file(top, USUAL_ANCHOR, root, 0644, err);
    for (size_t i = 0; i < COUNT_OF(anchor_folders); i++) {
        autofree char *name = must_format("%s/airlock.crt", anchor_folders[i]);
        added &= !exists(top, anchor_folders[i]) || put_file(top, name, root, 0644, err);
    }
    return added;
}

static bool is_link_to(int folder, const char *name, const char *target)
{
    char found[PATH_MAX] = "";
    return readlinkat(folder, name, found, sizeof(found) - 1) > 0 && text_equal(found, target);
}

/* As update-ca-certificates would: OpenSSL looks for the hash, and Debian's Java for the name. */
static bool add_links(const char *top, uint32_t hash, struct error *err)
{
    autofree char *path = must_format("%s" HASHED_FOLDER, top);
    autoclose int folder = -1;
    if (!folder_make_all(path, 0755, err) ||
        !file_open(AT_FDCWD, path, O_RDONLY | O_DIRECTORY, &folder, err))
        return false;
    if (!is_link_to(folder, NAMED_LINK, USUAL_ANCHOR)) {
        unlinkat(folder, NAMED_LINK, 0);
        if (symlinkat(USUAL_ANCHOR, folder, NAMED_LINK) < 0)
            return fail_errno(err, "link the root certificate");
    }
    for (int number = 0; number < SAME_HASH_MAX; number++) {
        autofree char *name = must_format("%08x.%d", hash, number);
        if (is_link_to(folder, name, NAMED_LINK) || symlinkat(NAMED_LINK, folder, name) == 0)
            return true;
    }
    return fail_errno(err, "link the root certificate's hash");
}

bool trust_install(const char *top, const struct agent_trust *trust, struct error *err)
{
    /* Each place serves other programs, so one that fails does not keep the rest from it. */
    bool installed = put_file(top, GUEST_ROOT_CERTIFICATE, trust->root, 0644, err);
    installed &= add_to_bundles(top, trust, err);
    installed &= add_anchors(top, trust->root, err);
    installed &= add_links(top, trust->subject_hash, err);
    installed &= !exists(top, SUDO_FOLDER) ||
                 put_file(top, SUDO_FOLDER "/airlock-trust", text_slice(SUDO_RULE), 0440, err);
    return installed;
}

void trust_add_variables(struct names *variables)
{
    if (!main_bundle)
        return;
    autofree char *openssl = must_format("SSL_CERT_FILE=%s", main_bundle);
    autofree char *requests = must_format("REQUESTS_CA_BUNDLE=%s", main_bundle);
    names_add(variables, openssl);
    names_add(variables, requests);
    names_add(variables, "NODE_EXTRA_CA_CERTS=" GUEST_ROOT_CERTIFICATE);
}

void handle_trust(struct connection *connection, const struct wire_message *request)
{
    const struct agent_trust trust = {
        .root = wire_bytes(request, AGENT_TAG_ROOT_CERTIFICATE),
        .subject_hash = (uint32_t)wire_number(request, AGENT_TAG_SUBJECT_HASH),
        .public_roots = wire_bytes(request, AGENT_TAG_PUBLIC_ROOTS),
    };
    struct error err;
    bool installed = (trust.root.size || fail(&err, ERR_INVALID, "there is no certificate")) &&
                     trust_install("", &trust, &err);
    connection_answer(connection, installed ? NULL : &err);
}
