#include "control/entry.h"

#include "base/text.h"
#include "control/internal.h"

#include <openssl/crypto.h>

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
