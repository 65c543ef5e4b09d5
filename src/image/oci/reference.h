/* The names of images and registries. No I/O. */
#pragma once

#include "base/digest.h"

enum {
    IMAGE_REFERENCE_SIZE = 768
};

/* As Docker reads it: "debian" is "docker.io/library/debian:latest". */
struct image_reference {
    char registry[IMAGE_REFERENCE_SIZE]; /* a host in lower case, maybe with a port */
    char repository[IMAGE_REFERENCE_SIZE];
    char tag[IMAGE_REFERENCE_SIZE];  /* "" only beside a digest */
    char digest[DIGEST_SIZE];        /* or "" */
    char text[IMAGE_REFERENCE_SIZE]; /* all of it, in its one spelling */
};

MUST_USE bool image_reference_parse(const char *text, struct image_reference *out,
                                    struct error *err);

/* HOST[:PORT], in the spelling that a reference's `registry` has. */
MUST_USE bool image_registry_parse(const char *text, char out[IMAGE_REFERENCE_SIZE],
                                   struct error *err);

struct pull_request {
    const char *reference;
    const char *username, *password; /* NULL for none */
    bool plain_http;
};
