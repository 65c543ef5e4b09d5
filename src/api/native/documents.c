/* The probes, and the documents that describe the API. */
#include "api/native/call.h"
#include "base/text.h"

/* Each is followed by a NUL. */
extern const char openapi_json_start[], llms_txt_start[];

static bool respond_with_text(struct call *call, const char *type, const char *text)
{
    exchange_respond(call->exchange, STATUS_OK, type, text_slice(text));
    return true;
}

bool get_probe(struct call *call)
{
    return respond_with_text(call, TEXT_MEDIA_TYPE, "ok");
}

bool get_guide(struct call *call)
{
    return respond_with_text(call, TEXT_MEDIA_TYPE, llms_txt_start);
}

bool get_openapi(struct call *call)
{
    return respond_with_text(call, JSON_MEDIA_TYPE, openapi_json_start);
}

/* True if `value` is to go; otherwise it joins those whose insides are still to be sifted. */
static bool sift(json_t *value, json_t *pending)
{
    if (json_is_true(json_object_get(value, "x-incubating")))
        return true;
    json_array_append(pending, value);
    return false;
}

static void drop_incubating(json_t *document)
{
    json_auto_t *pending = json_pack("[O]", document);
    for (size_t next = 0; next < json_array_size(pending); next++) {
        json_t *container = json_array_get(pending, next);
        for (size_t i = json_array_size(container); i > 0; i--)
            if (sift(json_array_get(container, i - 1), pending))
                json_array_remove(container, i - 1);
        const char *key = NULL;
        json_t *member = NULL;
        void *following = NULL;
        json_object_foreach_safe(container, following, key, member) if (sift(member, pending))
            json_object_del(container, key);
    }
}

bool get_supported_openapi(struct call *call)
{
    json_t *document = NULL;
    if (!json_parse(text_slice(openapi_json_start), &document, &call->problem.why.error)) {
        call->problem.status = STATUS_INTERNAL;
        return false;
    }
    drop_incubating(document);
    return call_respond(call, STATUS_OK, document);
}
