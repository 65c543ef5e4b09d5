/* Users and groups. A static program has no NSS, so this reads the text of the two files. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

enum {
    ACCOUNT_GROUPS_MAX = 256
};

struct account {
    uid_t uid;
    gid_t gid;
    char *name, *home;
    gid_t groups[ACCOUNT_GROUPS_MAX];
    size_t group_count;
};

#define autoaccount __attribute__((cleanup(account_free)))
void account_free(struct account *account);

/*
 * `user` is a name or uid, with an optional :group or :gid. As in container images, numbers need no
 * entry, a uid without one has group 0, and a given group replaces all of the user's own. Start
 * `out` from {0}, and free it after a failure too. A failure has `sys` set to EUSERS.
 */
MUST_USE bool account_find(const char *user, struct slice passwd, struct slice group,
                           struct account *out, struct error *err);

/* The name that has this id in either file; empty if none has. */
struct slice account_name_of(struct slice file, uint32_t id);

struct account_files {
    struct buf passwd, group;
};

/* One that a template does not have is left empty. */
void account_files_read(struct account_files *out);
