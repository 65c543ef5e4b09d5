#include "gateway/proxy/fields.h"

#include "base/text.h"

#include <ctype.h>

static const char *const local_names[] = {
    "connection",       "content-length",      "host", "http2-settings",    "keep-alive",
    "proxy-connection", "proxy-authorization", "te",   "transfer-encoding", "upgrade",
};

bool field_reads_as(const char *name, const char *wanted)
{
    while (*name && (*name == '_' ? '-' : tolower((uint8_t)*name)) == *wanted) {
        name++;
        wanted++;
    }
    return !*name && !*wanted;
}

static bool is_local(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(local_names); i++)
        if (field_reads_as(name, local_names[i]))
            return true;
    return name[0] == ':';
}

void fields_copy(const struct http_headers *from, struct http_headers *to)
{
    for (size_t i = 0; i < from->count; i++) {
        const struct http_header *header = &from->item[i];
        if (!is_local(header->name) && !http_header_lists(from, "Connection", header->name))
            http_headers_add(to, text_slice(header->name),
                             http_trimmed(header->value, strlen(header->value)));
    }
}
