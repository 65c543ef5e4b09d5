#include "api/data/interpreter.h"

#include "api/address.h"
#include "api/e2b/objects.h"
#include "base/base64.h"
#include "base/text.h"
#include "control/entry.h"
#include "control/refusal.h"
#include "http/url.h"

#define ACCESS_TOKEN_HEADER "X-Access-Token"
#define CONTEXTS_PATH "/contexts"
/* No dot and no escape, so no server can read the path as another. */
#define CONTEXT_PATH_CHARACTERS "/-_0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

/* E2B's clients, and browsers that ask on their behalf, send these without the token. */
static bool comes_without_token(const struct http_head *head)
{
    const char *path = url_without_origin(head->target);
    return text_equal(head->method, "OPTIONS") || text_equal(path, "/health") ||
           text_equal(path, CONTEXTS_PATH) ||
           (text_starts(path, CONTEXTS_PATH "/") && !path[strspn(path, CONTEXT_PATH_CHARACTERS)]);
}

bool interpreter_admit(const struct control *control, const struct http_exchange *exchange,
                       const char *sandbox_id, struct refusal *why)
{
    return comes_without_token(exchange->head) ||
           control_entry_token_fits(control, sandbox_id, ENTRY_AGENT,
                                    exchange_header(exchange, ACCESS_TOKEN_HEADER)) ||
           refuse(why, ERR_DENIED, REASON_BAD_TOKEN,
                  "the port runs code: send this sandbox's access token in " ACCESS_TOKEN_HEADER);
}

static void put_assignments(struct buf *out, json_t *env)
{
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach (env, name, value)
        if (json_is_string(value))
            buf_printf(out, "%s=%s%c", name, json_string_value(value), '\0');
}

bool interpreter_environment(struct control *control, const char *sandbox_id, struct buf *out,
                             struct error *err)
{
    autosandbox struct sandbox sandbox = {0};
    struct caller owner;
    if (!control_find_sandbox(control, sandbox_id, &sandbox, &owner, err))
        return false;
    char template_id[TEMPLATE_REFERENCE_SIZE];
    e2b_template_id(&sandbox, template_id);
    json_auto_t *identity = e2b_identity_env(sandbox_id, template_id);
    autobuf struct buf assignments = {0};
    put_assignments(&assignments, identity);
    put_assignments(&assignments, sandbox.env);
    base64_encode(out, buf_slice(&assignments));
    return true;
}
