#include "gateway/tls/authority.h"

#include "base/file.h"
#include "base/id.h"
#include "base/json.h"
#include "base/text.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

enum {
    AUTHORITY_FORMAT = 1,
    ROOT_DAYS = 30 * 365,
    LEAF_DAYS = AUTHORITY_INTERMEDIATE_DAYS,
    /* For guests whose clocks are behind. */
    BACKDATED_DAYS = 2,
    SERIAL_SIZE = 16,
    TAG_SIZE = 4,
};

struct role {
    int days;
    const char *constraints;
    const char *key_usage;
    const char *purpose; /* may be NULL */
};

static const struct role root_role = {ROOT_DAYS, "critical,CA:TRUE,pathlen:1",
                                      "critical,keyCertSign,cRLSign", NULL};
static const struct role intermediate_role = {AUTHORITY_INTERMEDIATE_DAYS,
                                              "critical,CA:TRUE,pathlen:0",
                                              "critical,keyCertSign,cRLSign", "serverAuth"};
static const struct role leaf_role = {LEAF_DAYS, "critical,CA:FALSE", "critical,digitalSignature",
                                      "serverAuth"};
static const struct role member_role = {AUTHORITY_MEMBER_DAYS, "critical,CA:FALSE",
                                        "critical,digitalSignature", "serverAuth,clientAuth"};

/* An identity, as OpenSSL holds it. */
struct pair {
    X509 *certificate;
    EVP_PKEY *key;
};

#define autopair __attribute__((cleanup(pair_free)))
static void pair_free(struct pair *pair)
{
    X509_free(pair->certificate);
    EVP_PKEY_free(pair->key);
}

void identity_free(struct identity *identity)
{
    if (identity->key)
        explicit_bzero(identity->key, strlen(identity->key));
    free(identity->key);
    free(identity->certificate);
    *identity = (struct identity){0};
}

static bool pair_read(const struct identity *identity, struct pair *out, struct error *err)
{
    if (!identity->certificate || !identity->key)
        return fail(err, ERR_INVALID, "the authority lacks its certificate or its key");
    BIO *certificate = BIO_new_mem_buf(identity->certificate, -1);
    BIO *key = BIO_new_mem_buf(identity->key, -1);
    out->certificate = certificate ? PEM_read_bio_X509(certificate, NULL, NULL, NULL) : NULL;
    out->key = key ? PEM_read_bio_PrivateKey(key, NULL, NULL, "") : NULL;
    BIO_free(certificate);
    BIO_free(key);
    return (out->certificate && out->key && X509_check_private_key(out->certificate, out->key)) ||
           fail(err, ERR_INVALID, "the authority's certificate or key is damaged");
}

static char *text_of(BIO *bio)
{
    char *text = NULL;
    long size = BIO_get_mem_data(bio, &text);
    return must_strndup(text, (size_t)size);
}

/* `issuer`, if not NULL, is appended to the certificate. */
static bool pair_write(const struct pair *pair, X509 *issuer, struct identity *out)
{
    BIO *chain = BIO_new(BIO_s_mem()), *key = BIO_new(BIO_s_mem());
    bool ok = chain && key && PEM_write_bio_X509(chain, pair->certificate) &&
              (!issuer || PEM_write_bio_X509(chain, issuer)) &&
              PEM_write_bio_PrivateKey(key, pair->key, NULL, NULL, 0, NULL, NULL);
    if (ok)
        *out = (struct identity){text_of(chain), text_of(key)};
    BIO_free(chain);
    BIO_free(key);
    return ok;
}

static bool add_extension(X509 *certificate, X509 *issuer, int id, const char *value)
{
    X509V3_CTX context = {0};
    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    X509_EXTENSION *extension = X509V3_EXT_conf_nid(NULL, &context, id, value);
    bool ok = extension && X509_add_ext(certificate, extension, -1);
    X509_EXTENSION_free(extension);
    return ok;
}

/* Built part by part: in OpenSSL's text form, a comma in one host would start another. */
static bool add_hosts(X509 *certificate, const char *const hosts[])
{
    GENERAL_NAMES *names = GENERAL_NAMES_new();
    bool ok = names != NULL;
    for (size_t i = 0; ok && hosts[i]; i++) {
        GENERAL_NAME *name = a2i_GENERAL_NAME(NULL, NULL, NULL, GEN_IPADD, hosts[i], 0);
        if (!name)
            name = a2i_GENERAL_NAME(NULL, NULL, NULL, GEN_DNS, hosts[i], 0);
        ok = name && sk_GENERAL_NAME_push(names, name);
    }
    ok = ok && X509_add1_ext_i2d(certificate, NID_subject_alt_name, names, 0, 0) == 1;
    GENERAL_NAMES_free(names);
    return ok;
}

static bool set_serial(X509 *certificate)
{
    uint8_t serial[SERIAL_SIZE];
    random_fill(serial, sizeof(serial));
    serial[0] = (serial[0] & 0x3f) | 0x40; /* positive, and of full length */
    return ASN1_STRING_set(X509_get_serialNumber(certificate), serial, sizeof(serial));
}

static bool set_subject(X509 *certificate, const char *name)
{
    X509_NAME *subject = X509_get_subject_name(certificate);
    return X509_NAME_add_entry_by_txt(subject, "O", MBSTRING_UTF8, (const uint8_t *)"Airlock", -1,
                                      -1, 0) &&
           X509_NAME_add_entry_by_txt(subject, "CN", MBSTRING_UTF8, (const uint8_t *)name, -1, -1,
                                      0);
}

static bool fill_in(const struct pair *made, const struct pair *signer, const struct role *role,
                    const char *name)
{
    X509 *it = made->certificate, *issuer = signer->certificate;
    return X509_set_version(it, X509_VERSION_3) && set_serial(it) && set_subject(it, name) &&
           X509_set_issuer_name(it, X509_get_subject_name(issuer)) &&
           X509_time_adj_ex(X509_getm_notBefore(it), -BACKDATED_DAYS, 0, NULL) &&
           X509_time_adj_ex(X509_getm_notAfter(it), role->days, 0, NULL) &&
           X509_set_pubkey(it, made->key) &&
           add_extension(it, issuer, NID_basic_constraints, role->constraints) &&
           add_extension(it, issuer, NID_key_usage, role->key_usage) &&
           (!role->purpose || add_extension(it, issuer, NID_ext_key_usage, role->purpose)) &&
           add_extension(it, issuer, NID_subject_key_identifier, "hash") &&
           (it == issuer ||
            add_extension(it, issuer, NID_authority_key_identifier, "keyid:always"));
}

/* With `issuer` NULL, it signs itself. `hosts` is for leaves. */
static bool issue(const struct identity *issuer, const struct role *role, const char *name,
                  const char *const hosts[], struct identity *out, struct error *err)
{
    autopair struct pair parent = {0};
    if (issuer && !pair_read(issuer, &parent, err))
        return false;
    autopair struct pair made = {X509_new(), EVP_EC_gen("P-256")};
    const struct pair *signer = issuer ? &parent : &made;
    bool chained = hosts && issuer && X509_self_signed(parent.certificate, 0) != 1;
    bool ok = made.certificate && made.key && fill_in(&made, signer, role, name) &&
              (!hosts || add_hosts(made.certificate, hosts)) &&
              X509_sign(made.certificate, signer->key, EVP_sha256()) &&
              pair_write(&made, chained ? parent.certificate : NULL, out);
    const char *reason = ERR_reason_error_string(ERR_peek_last_error());
    ERR_clear_error();
    return ok || fail(err, ERR_SYSTEM, "cannot make a certificate for %s: %s", name,
                      reason ? reason : "unknown error");
}

/* Clients find an issuer by its name, so no two authorities may share one. */
static char *unique_name(const char *name)
{
    uint8_t tag[TAG_SIZE];
    char digits[2 * TAG_SIZE + 1];
    random_fill(tag, sizeof(tag));
    text_hex(digits, tag, sizeof(tag));
    return must_format("%s %s", name, digits);
}

bool authority_make_root(const char *name, struct identity *root, struct error *err)
{
    autofree char *unique = unique_name(name);
    return issue(NULL, &root_role, unique, NULL, root, err);
}

bool authority_issue_intermediate(const struct identity *root, struct identity *out,
                                  struct error *err)
{
    autofree char *unique = unique_name("Airlock gateway");
    return issue(root, &intermediate_role, unique, NULL, out, err);
}

bool authority_issue_leaf(const struct identity *issuer, const char *const hosts[],
                          struct identity *out, struct error *err)
{
    if (!hosts[0])
        return fail(err, ERR_INVALID, "a certificate needs a host");
    const char *name = strlen(hosts[0]) <= ub_common_name ? hosts[0] : "Intercepted host";
    return issue(issuer, &leaf_role, name, hosts, out, err);
}

bool authority_issue_member(const struct identity *root, const char *name, struct identity *out,
                            struct error *err)
{
    return issue(root, &member_role, name, (const char *const[]){name, NULL}, out, err);
}

static bool store_new_root(int dir, struct error *err)
{
    autoidentity struct identity root = {0};
    if (!authority_make_root("Airlock root", &root, err))
        return false;
    json_auto_t *stored = json_pack("{si ss ss}", "format", AUTHORITY_FORMAT, "certificate",
                                    root.certificate, "key", root.key);
    autobuf struct buf text = {0};
    json_append(&text, stored);
    return file_replace(dir, AUTHORITY_FILE, buf_slice(&text), 0600, err);
}

bool authority_open(int dir, struct identity *root, struct error *err)
{
    json_auto_t *stored = NULL;
    if ((!file_exists(dir, AUTHORITY_FILE) && !store_new_root(dir, err)) ||
        !json_read_file(dir, AUTHORITY_FILE, AUTHORITY_FORMAT, &stored, err))
        return fail_wrap(err, "the certificate authority");
    const struct identity found = {(char *)json_text_at(stored, "certificate"),
                                   (char *)json_text_at(stored, "key")};
    autopair struct pair checked = {0};
    if (!pair_read(&found, &checked, err))
        return fail_wrap(err, AUTHORITY_FILE);
    *root = (struct identity){must_strdup(found.certificate), must_strdup(found.key)};
    return true;
}
