#include "control/entry.h"

#include "base/text.h"
#include "control/internal.h"
#include "store/sandbox_ids.h"

#include <openssl/crypto.h>

enum {
    SEARCH_PAGE_SIZE = 500 /* the store is held only to read one */
};

void control_entry_token(const struct control *control, const char *sandbox_id,
                         enum entry_token kind, char out[TOKEN_SIZE])
{
    /* The half of the digest that stays has 128 bits. */
    vault_token(&control->vault, kind == ENTRY_AGENT ? "agent" : "traffic", sandbox_id, out);
    size_t size = 0;
    for (const char *at = strchrnul(sandbox_id, '_'); *at && size < ENTRY_TOKEN_ID_DIGITS; at++)
        if (text_is_hex(at, 1))
            out[size++] = *at;
}

bool control_entry_token_fits(const struct control *control, const char *sandbox_id,
                              enum entry_token kind, const char *token)
{
    char wanted[TOKEN_SIZE];
    control_entry_token(control, sandbox_id, kind, wanted);
    size_t size = strlen(wanted);
    return token && strlen(token) == size && CRYPTO_memcmp(token, wanted, size) == 0;
}

static bool load_ids(struct control *control, const char *before_id, struct names *out,
                     struct error *err)
{
    autorollback struct transaction tx = {0};
    return store_begin(control->store, ACCESS_READ, &tx, err) &&
           store_list_sandbox_ids(&tx, before_id, SEARCH_PAGE_SIZE, out, err);
}

static bool search(struct control *control, entry_token_test *passes, const void *context,
                   char sandbox_id[ID_SIZE], struct error *err)
{
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
    HOLD(&turn);
    for (size_t searched = 0; searched < ENTRY_SEARCHED_MAX; searched += SEARCH_PAGE_SIZE) {
        autonames struct names ids = {0};
        if (!load_ids(control, searched ? sandbox_id : NULL, &ids, err))
            return false;
        for (size_t i = 0; i < ids.count; i++) {
            char token[TOKEN_SIZE];
            text_copy(sandbox_id, ID_SIZE, ids.name[i]);
            control_entry_token(control, sandbox_id, ENTRY_AGENT, token);
            if (passes(context, token))
                return true;
        }
        if (ids.count < SEARCH_PAGE_SIZE)
            break;
    }
    return fail(err, ERR_NOT_FOUND, "no sandbox has such a token");
}

bool control_search_entry_tokens(struct control *control, entry_token_test *passes,
                                 const void *context, char sandbox_id[ID_SIZE], struct error *err)
{
    static atomic_int searches;
    bool found = ++searches <= ENTRY_SEARCHES_MAX
                     ? search(control, passes, context, sandbox_id, err)
                     : fail(err, ERR_LIMIT, "%d requests that name no sandbox are waiting already",
                            ENTRY_SEARCHES_MAX);
    searches--;
    if (!found)
        sandbox_id[0] = '\0';
    return found;
}

bool control_find_sandbox(struct control *control, const char *id, struct sandbox *out,
                          struct caller *owner, struct error *err)
{
    autorollback struct transaction tx = {0};
    if (!store_begin(control->store, ACCESS_READ, &tx, err) ||
        !store_find_sandbox(&tx, id, out, err))
        return false;
    text_copy(owner->org_id, ID_SIZE, out->org_id);
    return true;
}
