#include "gateway/dns.h"

#include "base/reader.h"
#include "base/text.h"

enum {
    FLAG_REPLY = 0x8000,
    FLAGS_OPCODE = 0x7800,
    FLAG_RECURSION_DESIRED = 0x0100,
    FLAG_RECURSION_AVAILABLE = 0x0080,
    TYPE_A = 1,
    CLASS_INTERNET = 1,
    POINTER_TO_QUESTION = 0xc00c,
};

static enum dns_code parse_question(struct reader *reader, struct dns_query *out)
{
    const uint8_t *start = reader->at;
    char text[DNS_MAX_QUESTION];
    size_t size = 0;
    bool dot_in_label = false;
    /* The first name of a message has nothing to point back at, so it is never compressed. */
    for (size_t length; (length = rd_be(reader, 1));) {
        struct slice label = rd_take(reader, length);
        if (reader->bad || length > HOST_MAX_LABEL || size + length + 1 > HOST_SIZE)
            return DNS_MALFORMED;
        dot_in_label |= memchr(label.data, '.', length) != NULL;
        memcpy(text + size, label.data, length);
        size += length;
        text[size++] = '.';
    }
    uint64_t type = rd_be(reader, 2);
    uint64_t class = rd_be(reader, 2);
    if (reader->bad)
        return DNS_MALFORMED;
    out->wants_ipv4 = type == TYPE_A && class == CLASS_INTERNET;
    out->question_size = (size_t)(reader->at - start);
    memcpy(out->question, start, out->question_size);
    if (!dot_in_label && name_normalise(out->name, (struct slice){(uint8_t *)text, size}))
        return DNS_OK;
    text_printable(out->name, sizeof(out->name), text, size ? size - 1 : 0);
    return DNS_NO_SUCH_NAME;
}

bool dns_parse_query(struct slice message, struct dns_query *out)
{
    struct reader reader = rd_start(message);
    *out = (struct dns_query){0};
    out->id = (uint16_t)rd_be(&reader, 2);
    out->flags = (uint16_t)rd_be(&reader, 2);
    uint64_t questions = rd_be(&reader, 2);
    rd_take(&reader, 6); /* the counts of records, such as EDNS's, which are ignored */
    if (reader.bad || out->flags & FLAG_REPLY)
        return false;
    if (out->flags & FLAGS_OPCODE)
        out->problem = DNS_UNSUPPORTED;
    else
        out->problem = questions == 1 ? parse_question(&reader, out) : DNS_MALFORMED;
    return true;
}

void dns_put_reply(struct buf *out, const struct dns_query *query, enum dns_code code,
                   const struct resolution *answer)
{
    const uint8_t *ipv4[DIALLER_MAX_ADDRESSES];
    size_t count = 0;
    for (size_t i = 0; answer && i < answer->count; i++)
        if ((ipv4[count] = address_ipv4(&answer->address[i])))
            count++;

    unsigned kept = query->flags & (FLAGS_OPCODE | FLAG_RECURSION_DESIRED);
    buf_append_be(out, query->id, 2);
    buf_append_be(out, FLAG_REPLY | FLAG_RECURSION_AVAILABLE | kept | code, 2);
    buf_append_be(out, query->question_size != 0, 2);
    buf_append_be(out, count, 2);
    buf_append_be(out, 0, 4);
    buf_append(out, query->question, query->question_size);
    for (size_t i = 0; i < count; i++) {
        buf_append_be(out, POINTER_TO_QUESTION, 2);
        buf_append_be(out, TYPE_A, 2);
        buf_append_be(out, CLASS_INTERNET, 2);
        buf_append_be(out, answer->ttl_s, 4);
        buf_append_be(out, IPV4_SIZE, 2);
        buf_append(out, ipv4[i], IPV4_SIZE);
    }
}
