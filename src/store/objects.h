/*
 * The records of the bucket's objects. Each has a random name, and is a copy of a subject: a blob,
 * a base's memory or an archive's files. One stays while its subject is held, or is a noted blob.
 *
 * Only what runs in a transaction of store_begin removes anything, and that excludes all other
 * writers. So an object that is found in or after the transaction that holds its subject stays.
 */
#pragma once

#include "store/store.h"

enum {
    OBJECT_NAME_SIZE = 64
};

struct stored_object {
    char name[OBJECT_NAME_SIZE];
    int64_t size; /* of a blob, its own */
};

/* `expires_at` is 0 for a hold that lasts until store_end_holds. */
MUST_USE bool store_hold(struct transaction *tx, const char *holder, const char *subject,
                         int64_t expires_at, struct error *err);
MUST_USE bool store_end_holds(struct transaction *tx, const char *holder, struct error *err);
MUST_USE bool store_list_held(struct transaction *tx, const char *holder, struct names *subjects,
                              struct error *err);

/* One whose upload has finished. */
MUST_USE bool store_find_object(struct transaction *tx, const char *subject,
                                struct stored_object *out, struct error *err);
/* Whether it has one that is finished, or is under way and not to be given up before `at`. */
MUST_USE bool store_has_upload(struct transaction *tx, const char *subject, int64_t at, bool *found,
                               struct error *err);
/* Before its upload. Once nothing wants it, it stays for `linger_ms`, in case something will. */
MUST_USE bool store_note_object(struct transaction *tx, const char *subject,
                                const struct stored_object *object, int64_t linger_ms,
                                int64_t given_up_at, struct error *err);
/* ERR_NOT_FOUND if it was given up. A second copy of a subject becomes garbage. */
MUST_USE bool store_finish_object(struct transaction *tx, const char *name, int64_t now,
                                  struct error *err);
/* Does nothing to one that was finished. */
MUST_USE bool store_give_up_object(struct transaction *tx, const char *name, int64_t at,
                                   struct error *err);

/* The next three need a transaction of store_begin. Each sets `*more` if it hit SWEEP_BATCH. */
/* After a blob has been forgotten. */
MUST_USE bool store_release_subject(struct transaction *tx, const char *subject, int64_t now,
                                    struct error *err);
MUST_USE bool store_expire_holds(struct transaction *tx, int64_t now, bool *more,
                                 struct error *err);
/*
 * Marks garbage for good, and sets each name in `doomed` to whether its upload may have left parts.
 * Those that are not forgotten by `again_at` are given again.
 */
MUST_USE bool store_doom_objects(struct transaction *tx, int64_t now, int64_t again_at,
                                 json_t *doomed, bool *more, struct error *err);
/* Once it is gone from the bucket. */
MUST_USE bool store_forget_object(struct transaction *tx, const char *name, struct error *err);
