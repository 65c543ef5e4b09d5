/* Moves a stopped single machine into a cluster that no member has served yet. */
#pragma once

#include "base/wait.h"

struct import_options {
    int data_folder;          /* the machine's, which is only read */
    const char *records_path; /* a copy of its database, which is changed */
    const char *database, *blobs, *join_token;
    struct wait wait;
    void (*tell)(const char *news);
};

struct import_totals {
    uint64_t sandboxes, checkpoints; /* that had a machine */
    uint64_t blobs, records;
};

/*
 * Members wait from its first upload until it has succeeded, and all records appear at once. After
 * a failure, call it again.
 */
MUST_USE bool cluster_import(const struct import_options *options, struct import_totals *totals,
                             struct error *err);
