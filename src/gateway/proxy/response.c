#include "gateway/proxy/response.h"

#include "base/reader.h"
#include "base/text.h"
#include "gateway/proxy/fields.h"

#include <strings.h>

enum {
    STEP_SIZE = 32 * KIB,
    ENVELOPE_PREFIX_SIZE = 5,
    ENVELOPE_COMPRESSED = 0x01,
    ENVELOPE_FLAGS = 0x83, /* with Connect's end of stream, and gRPC-Web's trailers */
};

/* What describes the body as it was coded. */
static const char *const coded_names[] = {"Content-Encoding", "Content-Length", "Content-MD5",
                                          "Content-Digest",   "Repr-Digest",    "Digest",
                                          "Accept-Ranges"};

void response_free(struct response *response)
{
    decoder_free(pointer_move(&response->decoder));
    masker_free(&response->masker);
}

void response_fields(struct response *response, const struct http_headers *from,
                     struct http_headers *to)
{
    fields_copy(from, to);
    const struct mask *mask = response->masked ? proxy_mask(response->proxy) : NULL;
    for (size_t i = 0; mask && i < to->count; i++) {
        mask_in_place(mask, (uint8_t *)to->item[i].name, strlen(to->item[i].name));
        mask_in_place(mask, (uint8_t *)to->item[i].value, strlen(to->item[i].value));
    }
}

static bool starts_in_any_case(const char *text, const char *prefix)
{
    return strncasecmp(text, prefix, strlen(prefix)) == 0;
}

static size_t count_codings(const struct http_headers *headers, struct slice *last)
{
    struct http_items items = {.headers = headers, .name = "Content-Encoding"};
    size_t count = 0;
    for (struct slice item; http_next_item(&items, &item);)
        if (item.size != strlen("identity") ||
            !starts_in_any_case((const char *)item.data, "identity")) {
            *last = item;
            count++;
        }
    return count;
}

static bool has_envelopes(const struct http_headers *headers)
{
    const char *type = http_header(headers, "Content-Type");
    return type && (starts_in_any_case(type, "application/grpc") ||
                    starts_in_any_case(type, "application/connect+"));
}

bool response_begin(struct response *response, bool has_body, const struct http_headers *from,
                    struct http_headers *to, struct error *err)
{
    const char *length = http_header(from, "Content-Length");
    response_fields(response, from, to);
    if (length)
        http_headers_set(to, "Content-Length", length);
    if (!response->masked)
        return true;
    response->envelopes.present = has_envelopes(from);
    struct slice coding = {0};
    size_t codings = count_codings(from, &coding);
    for (size_t i = 0; codings && i < COUNT_OF(coded_names); i++)
        http_headers_remove(to, coded_names[i]);
    if (!has_body || !codings)
        return true;
    if (codings > 1)
        return fail(err, ERR_UNSUPPORTED,
                    "it has several content codings, so secrets in it could not be masked");
    return decoder_new(coding, &response->decoder, err);
}

/* A body that does not even begin as it should, such as an error page, is masked as plain text. */
static bool read_flags(struct envelopes *envelopes, uint64_t flags, struct error *err)
{
    envelopes->present = !(flags & ~(uint64_t)ENVELOPE_FLAGS);
    if (!envelopes->present)
        return !envelopes->begun || fail(err, ERR_PROTOCOL, "a gRPC message is malformed");
    envelopes->begun = true;
    return !(flags & ENVELOPE_COMPRESSED) ||
           fail(err, ERR_UNSUPPORTED,
                "a gRPC message is compressed, so secrets in it could not be masked");
}

static bool follow_envelopes(struct envelopes *envelopes, struct slice piece, struct error *err)
{
    for (struct reader reader = rd_start(piece); reader.left && envelopes->present;) {
        if (envelopes->prefix_seen == ENVELOPE_PREFIX_SIZE) {
            envelopes->left -=
                (uint32_t)rd_take(&reader, MIN_OF(reader.left, envelopes->left)).size;
        } else if (envelopes->prefix_seen++) {
            envelopes->left = envelopes->left << 8 | (uint32_t)rd_be(&reader, 1);
        } else if (!read_flags(envelopes, rd_be(&reader, 1), err)) {
            return false;
        }
        if (envelopes->prefix_seen == ENVELOPE_PREFIX_SIZE && !envelopes->left)
            envelopes->prefix_seen = 0;
    }
    return true;
}

static bool mask_piece(struct response *response, struct slice piece, struct buf *out,
                       struct error *err)
{
    if (!follow_envelopes(&response->envelopes, piece, err)) {
        proxy_log_refusal(response->proxy, err->text);
        return false;
    }
    const struct mask *mask = proxy_mask(response->proxy);
    masker_push(&response->masker, mask, piece, out);
    /* The origin may now wait for an answer to this message, so none of it can be held back. */
    if (response->envelopes.present && !response->envelopes.prefix_seen)
        masker_finish(&response->masker, mask, out);
    return true;
}

bool response_body(struct response *response, struct slice *input, struct buf *out,
                   struct error *err)
{
    if (response->decoder) {
        autobuf struct buf decoded = {0};
        if (!decoder_run(response->decoder, input, STEP_SIZE, &decoded, err))
            return false;
        response->backlog = decoded.size == STEP_SIZE;
        return mask_piece(response, buf_slice(&decoded), out, err);
    }
    struct reader reader = rd_start(*input);
    struct slice piece = rd_take(&reader, MIN_OF(reader.left, STEP_SIZE));
    *input = (struct slice){reader.at, reader.left};
    if (response->masked)
        return mask_piece(response, piece, out, err);
    buf_append(out, piece.data, piece.size);
    return true;
}

bool response_end(struct response *response, struct buf *out, struct error *err)
{
    if (response->decoder && !decoder_at_end(response->decoder))
        return fail(err, ERR_PROTOCOL, "its compressed body was cut short");
    if (response->masked)
        masker_finish(&response->masker, proxy_mask(response->proxy), out);
    response_free(response);
    return true;
}
