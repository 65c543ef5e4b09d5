/* Files that never change, in one folder, each named by its digest. */
#pragma once

#include "base/digest.h"
#include "base/id.h"

/* Also removes the drafts that an earlier server left. */
MUST_USE bool blobs_open(const char *path, int *folder, struct error *err);

/* Start from BLOB_DRAFT_NONE. */
struct blob_draft {
    int fd;
    int folder; /* borrowed */
    char name[ID_SIZE];
};

#define BLOB_DRAFT_NONE                                                                            \
    {                                                                                              \
        .fd = -1                                                                                   \
    }
#define autoblobdraft __attribute__((cleanup(blob_draft_drop)))
void blob_draft_drop(struct blob_draft *draft);
MUST_USE bool blob_draft_open(int folder, struct blob_draft *out, struct error *err);
/* Waits until no process can write to it any more, whoever was given it, and only then hashes it.
 */
MUST_USE bool blob_draft_seal(struct blob_draft *draft, char digest[DIGEST_SIZE],
                              struct error *err);
/* Makes a sealed draft a blob, durably. */
MUST_USE bool blob_draft_publish(struct blob_draft *draft, const char *digest, struct error *err);

/* An empty file that ends with its last descriptor. */
MUST_USE bool blob_open_scratch(int folder, int *out, struct error *err);

MUST_USE bool blob_open(int folder, const char *digest, int *out, struct error *err);
/* Whether it was put there at the server's start, as the kernel and the stock template are. */
bool blob_is_installed(int folder, const char *digest);
/* False if there is none. */
bool blob_size(int folder, const char *digest, uint64_t *out);
