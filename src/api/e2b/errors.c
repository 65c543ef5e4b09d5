#include "api/e2b/errors.h"

#include "api/address.h"
#include "base/text.h"
#include "store/checkpoints.h"

enum {
    UUID_SIZE = 36
};

/* The controller's messages name the native API's fields, ways and ids. */
static const struct {
    const char *ours, *theirs;
} phrases[] = {
    {"resources.vcpu", "cpuCount"},
    {"resources.memory_mib", "memoryMB"},
    {"restore_memory is false", "it was taken without memory"},
    {"; or set restore_memory to false to boot from its disk, without its memory", ""},
    {"start it to boot from its disk", "connect with memory: false to boot from its disk"},
    {"sandboxes is reached; delete", "sandboxes is reached; kill"},
    {"a key of env ", "a key of envVars "},
};

/* The size of the id with this prefix that `text` starts with, which is then in `out`; or 0. */
static size_t take_id(const char *text, const char *prefix, char out[ID_SIZE])
{
    char id[ID_SIZE];
    int size = (int)(strlen(prefix) + UUID_SIZE);
    text_format(id, sizeof(id), "%.*s", size, text);
    if (!id_valid(id, prefix))
        return 0;
    id_compact(id, out);
    return (size_t)size;
}

static void reword(struct buf *out, const struct refusal *why)
{
    const char *at = why->error.text;
    if (why->field && text_equal(why->field, "env") && text_starts(at, "env")) {
        buf_append_text(out, "envVars");
        at += strlen("env");
    }
    while (*at) {
        char id[ID_SIZE];
        size_t id_size = take_id(at, SANDBOX_ID_PREFIX, id) + take_id(at, CHECKPOINT_ID_PREFIX, id);
        if (id_size) {
            buf_append_text(out, id);
            at += id_size;
            continue;
        }
        size_t i = 0;
        while (i < COUNT_OF(phrases) && !text_starts(at, phrases[i].ours))
            i++;
        if (i == COUNT_OF(phrases)) {
            buf_append(out, at++, 1);
            continue;
        }
        buf_append_text(out, phrases[i].theirs);
        at += strlen(phrases[i].ours);
    }
}

json_t *e2b_render_error(int status, const struct refusal *why)
{
    autobuf struct buf message = {0};
    reword(&message, why);
    bool reused = text_equal(why->reason, REASON_KEY_REUSED);
    return json_pack("{si so ss*}", "code", status, "message",
                     json_repaired_string(text_slice(buf_text(&message))), "error_code",
                     reused ? "idempotency_request_mismatch" : NULL);
}
