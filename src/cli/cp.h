/* The two directions of `airlock cp`. */
#pragma once

#include "cli/transfer.h"

#include <sys/types.h>

struct copy {
    struct client client;
    const char *sandbox_id;
    const char *user;           /* may be NULL */
    const char *local, *remote; /* as typed; `local` may be "-" */
    bool shows_progress;
};

struct remote_file {
    bool exists, is_folder; /* a link counts as what it leads to */
    mode_t mode;
};

/* If there is none, `err` says so, although it returns true. */
MUST_USE bool copy_look_up(struct copy *copy, struct remote_file *out, struct error *err);
/* The path and query of a request to "content" or "archive". */
void copy_put_route(struct buf *out, const struct copy *copy, const char *kind, const char *path);
/* What a source is called inside a folder; NULL if its contents are meant, as by "src/.". */
char *copy_name_of(const char *source);
bool copy_ends_in_slash(const char *path);

/* cp_in.c and cp_out.c */
MUST_USE bool copy_in(struct copy *copy, struct error *err);
MUST_USE bool copy_out(struct copy *copy, struct error *err);
