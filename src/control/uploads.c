/* The files that clients send for their builds. */
#include "base/text.h"
#include "control/builds.h"
#include "control/internal.h"
#include "control/quota.h"

enum {
    ROOM_CHECK_SIZE = 16 * MIB
};

static bool receive(const struct control *control, const char *org_id,
                    const struct upload_source *source, int to, uint64_t *size, struct refusal *why)
{
    struct error *err = &why->error;
    *size = 0;
    struct slice piece;
    for (uint64_t checked = 0; source->read(source->context, &piece, err); *size += piece.size) {
        if (!piece.size)
            return true;
        if (*size + piece.size > control->building.max_size)
            return fail(err, ERR_LIMIT, "an upload has at most %zu MiB; see `serve --max-image`",
                        control->building.max_size / MIB);
        if (*size + piece.size > checked) {
            checked = *size + piece.size + ROOM_CHECK_SIZE;
            if (!file_check_room(to, checked - *size, err) ||
                !quota_check_storage(&control->library, org_id, *size + piece.size, why))
                return false;
        }
        if (!file_write_at(to, piece.data, piece.size, (off_t)*size, err))
            return false;
    }
    return false;
}

static bool hash_alias(const char *alias, char out[DIGEST_SIZE], struct error *err)
{
    digest_bytes(out, text_slice(alias));
    return (alias[0] && strlen(alias) <= UPLOAD_ALIAS_MAX) ||
           fail(err, ERR_INVALID, "the key of an upload has 1 to %d bytes", UPLOAD_ALIAS_MAX);
}

static bool check_digest(const char *digest, struct error *err)
{
    return digest_valid(digest) || fail(err, ERR_INVALID, "a SHA-256 is 64 lower-case hex digits");
}

bool control_put_upload(struct control *control, const struct caller *caller,
                        const struct upload_source *source, char digest[DIGEST_SIZE],
                        uint64_t *size, struct refusal *why)
{
    struct error *err = &why->error;
    char alias[DIGEST_SIZE];
    autoloan struct loan loan = {0};
    autoblobdraft struct blob_draft draft = BLOB_DRAFT_NONE;
    struct cache_entry entry = {0};
    const char *org_id = caller->org_id;
    loan_begin(&control->library, &loan);
    return (!source->alias || hash_alias(source->alias, alias, err)) &&
           (!source->digest || check_digest(source->digest, err)) &&
           blob_draft_open(control->library.folder, &draft, err) &&
           receive(control, org_id, source, draft.fd, size, why) &&
           loan_add(&loan, &draft, source->digest, entry.digest, err) &&
           loan_remember(&loan, (struct cache_key){org_id, CACHE_UPLOAD, entry.digest}, &entry,
                         why) &&
           (!source->alias ||
            loan_remember(&loan, (struct cache_key){org_id, CACHE_ALIAS, alias}, &entry, why)) &&
           store_sync(control->store, err) && text_copy(digest, DIGEST_SIZE, entry.digest);
}

static bool follow_alias(struct loan *loan, const char *org_id, const char *alias,
                         char digest[DIGEST_SIZE], struct error *err)
{
    char key[DIGEST_SIZE];
    autoentry struct cache_entry entry = {0};
    return hash_alias(alias, key, err) &&
           loan_find(loan, (struct cache_key){org_id, CACHE_ALIAS, key}, &entry, err) &&
           text_copy(digest, DIGEST_SIZE, entry.digest);
}

bool control_find_upload(struct control *control, const struct caller *caller, const char *alias,
                         char digest[DIGEST_SIZE], uint64_t *size, struct error *err)
{
    autoloan struct loan loan = {0};
    autoentry struct cache_entry entry = {0};
    loan_begin(&control->library, &loan);
    return (alias ? follow_alias(&loan, caller->org_id, alias, digest, err)
                  : check_digest(digest, err)) &&
           loan_find(&loan, (struct cache_key){caller->org_id, CACHE_UPLOAD, digest}, &entry,
                     err) &&
           library_blob_size(&control->library, digest, size, err);
}
