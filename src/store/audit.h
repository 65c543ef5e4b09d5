/* The audit log. */
#pragma once

#include "store/teams.h"

#define AUDIT_ID_PREFIX "aud_"
#define AUDIT_KEPT_MS (INT64_C(90) * 24 * HOUR_MS)

enum {
    REQUEST_ID_SIZE = 129,
    AUDIT_ACTION_SIZE = 128,
    AUDIT_TARGET_SIZE = 256,
    AUDIT_DETAIL_SIZE = EMAIL_MAX + 64,
    CLIENT_ADDRESS_SIZE = 46,
};

/* An organisation keeps the newest entries of each, so that a flood on one spares the others. */
enum audit_shelf {
    SHELF_REQUESTS,
    SHELF_ACCOUNTS, /* changes to users, keys and organisations */
    SHELF_LOGINS,
    SHELF_FAILED_LOGINS, /* the only one that a stranger can add to */
    SHELF_COUNT
};

struct audit_entry {
    char org_id[ID_SIZE], id[ID_SIZE];
    enum audit_shelf shelf;
    int64_t happened_at;
    char actor_kind[WORD_SIZE]; /* "user", "key" or "local" */
    char actor_id[ID_SIZE], actor_name[EMAIL_MAX + 1];
    char token_id[ID_SIZE];
    char action[AUDIT_ACTION_SIZE], target[AUDIT_TARGET_SIZE], detail[AUDIT_DETAIL_SIZE];
    int status; /* of the HTTP response; 0 if there was none */
    char request_id[REQUEST_ID_SIZE], address[CLIENT_ADDRESS_SIZE];
};

/* As a sandbox_visitor. */
typedef bool audit_visitor(void *context, const struct audit_entry *entry);

/*
 * Entries of one organisation and shelf, which then keeps its newest `room`. It locks that shelf,
 * so a transaction that writes to several must do so in the order of organisation and shelf.
 */
MUST_USE bool store_add_audit(struct transaction *tx, const struct audit_entry *entries,
                              size_t count, int64_t room, struct error *err);
/* Newest first. */
MUST_USE bool store_list_audit(struct transaction *tx, const char *org_id, const char *before_id,
                               size_t limit, audit_visitor *visit, void *context,
                               struct error *err);
