/* The flags of `airlock serve` that say how clients know it: its URLs, domain and certificates. */
#pragma once

#include "cli/options.h"
#include "gateway/host.h"
#include "http/certificates.h"

enum {
    AUTHORITY_TEXT_SIZE = HOST_SIZE + sizeof(":65535"),
    ORIGIN_SIZE = sizeof("https://") + AUTHORITY_TEXT_SIZE,
};

/* As typed. */
struct naming_flags {
    const char *domain, *url, *data_url;
    struct arguments certificate_files, key_files;
};

/* Start from {0}. Text is in its normal form, and "" if it was not given. */
struct naming {
    char domain[AUTHORITY_TEXT_SIZE];
    char url[ORIGIN_SIZE], data_url[ORIGIN_SIZE];
    struct certificates certificates;
};

/* What a running server goes by. */
struct server_names {
    char domain[AUTHORITY_TEXT_SIZE]; /* or "" */
    char url[ORIGIN_SIZE], data_url[ORIGIN_SIZE];
    char local_url[ORIGIN_SIZE], local_data_url[ORIGIN_SIZE];
};

void naming_flags_free(struct naming_flags *flags);
/* Reads the files, so it needs root's rights and working folder. */
MUST_USE bool naming_read(const struct naming_flags *flags, struct naming *out, struct error *err);
/* Fills in what was not given, from the certificates and the addresses that http_listen gave. */
MUST_USE bool naming_resolve(const struct naming *naming, const char *bound, const char *data_bound,
                             struct server_names *out, struct error *err);
