/* Template references, and the manifests that they lead to. */
#pragma once

#include "node/node.h"
#include "store/store.h"

#define TEMPLATE_DEFAULT_TAG "latest"
#define RESOURCES_USUAL ((struct resources){VCPUS_DEFAULT, MEMORY_DEFAULT_MIB, DISK_DEFAULT_MIB})

enum {
    TEMPLATE_FORMAT = 1,
    TEMPLATE_TAGS_AT_ONCE_MAX = 32,
};

/* Exactly one of `tag` and `digest_prefix` is set. */
struct template_reference {
    char name[TEMPLATE_NAME_MAX + 1];
    char tag[TEMPLATE_TAG_MAX + 1];
    char digest_prefix[DIGEST_SIZE];
};

/* "name", "name:tag" or "name@sha256:<12 to 64 hex digits>"; otherwise ERR_INVALID. */
MUST_USE bool template_parse_reference(const char *text, struct template_reference *out,
                                       struct error *err);
MUST_USE bool template_resolve(struct transaction *tx, const char *org_id, const char *reference,
                               char digest[DIGEST_SIZE], struct refusal *why);
/* "name:tag", or with `tag` "", "name@sha256:digest". */
void template_spell_reference(char out[TEMPLATE_REFERENCE_SIZE], const char *name, const char *tag,
                              const char *digest);
/* The one spelling of a reference: with its tag, or with all of `digest` if that is not "". */
MUST_USE bool template_normal_reference(const char *reference, const char *digest,
                                        char out[TEMPLATE_REFERENCE_SIZE], struct error *err);

/* Whether it is a name alone, with no tag or digest. */
MUST_USE bool template_check_name(const char *name, struct error *err);
/* Whether a release may be given this name and each of `tags`, an array. */
MUST_USE bool template_check_target(const char *name, const json_t *tags, struct refusal *why);
/* By the name that it starts with. */
bool template_is_stock(const char *reference);
/* Each start of the server sets the stock template's tags anew. */
MUST_USE bool template_check_not_stock(const char *name, const char *tag, struct refusal *why);

/*
 * A release's digest is that of its manifest: {"format", "rootfs": BLOB, "env": {}}, and where they
 * are set "user", "workdir", "entrypoint", "cmd", "shell", "resources", "start", and "startup":
 * BLOB, which is "start" as the node takes it. The fields point into `json`. Start from {0}.
 */
struct manifest {
    json_t *json;
    const char *rootfs;
    const char *startup, *user, *workdir; /* may be NULL */
    json_t *env;                          /* may be NULL */
};

#define automanifest __attribute__((cleanup(manifest_free)))
void manifest_free(struct manifest *manifest);
/* What a sandbox gets that asks for this. */
struct resources manifest_resources(const struct manifest *manifest, struct resources asked);
struct machine_spec manifest_spec(const struct manifest *manifest, struct resources shape);
MUST_USE bool template_load(struct transaction *tx, const char *org_id, const char *digest,
                            struct manifest *out, struct error *err);
/* Makes the manifest the `latest` of the stock template's names, and loads it. */
MUST_USE bool template_register_stock(struct transaction *tx, const char *org_id,
                                      struct slice manifest, struct manifest *out,
                                      struct error *err);
