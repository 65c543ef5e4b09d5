/* Template references, and the manifests that they lead to. */
#pragma once

#include "store/store.h"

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

/* The fields point into `json`. Start from {0}. */
struct manifest {
    json_t *json;
    const char *rootfs;
    const char *user, *workdir; /* may be NULL */
    json_t *env;                /* may be NULL */
};

#define automanifest __attribute__((cleanup(manifest_free)))
void manifest_free(struct manifest *manifest);
MUST_USE bool template_load(struct transaction *tx, const char *org_id, const char *digest,
                            struct manifest *out, struct error *err);
/* Makes the manifest the `latest` of the stock template's names, and loads it. */
MUST_USE bool template_register_stock(struct transaction *tx, const char *org_id,
                                      struct slice manifest, struct manifest *out,
                                      struct error *err);
