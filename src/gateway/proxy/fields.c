#include "gateway/proxy/fields.h"

#include "base/text.h"

#include <ctype.h>
#include <strings.h>

static const char *const local_names[] = {
    "connection",       "content-length",      "host", "http2-settings",    "keep-alive",
    "proxy-connection", "proxy-authorization", "te",   "transfer-encoding", "upgrade",
};

static int folded(char letter)
{
    return letter == '_' ? '-' : tolower((uint8_t)letter);
}

bool field_reads_as(const char *name, const char *wanted)
{
    while (*name && folded(*name) == folded(*wanted)) {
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

struct field_name {
    struct slice text;
    bool in_connection;
};

static int compare_names(const void *first, const void *second)
{
    const struct slice a = ((const struct field_name *)first)->text;
    const struct slice b = ((const struct field_name *)second)->text;
    if (a.size != b.size)
        return a.size < b.size ? -1 : 1;
    return strncasecmp((const char *)a.data, (const char *)b.data, a.size);
}

/* Of several with this name, always the same one. */
static struct field_name *find_name(struct field_name *sorted, size_t count, struct slice text)
{
    return bsearch(&(struct field_name){text}, sorted, count, sizeof(*sorted), compare_names);
}

void fields_copy(const struct http_headers *from, struct http_headers *to)
{
    /* Sorted, as a peer can send tens of thousands of items beside hundreds of headers. */
    autofree struct field_name *names = must_alloc((from->count + 1) * sizeof(*names));
    for (size_t i = 0; i < from->count; i++)
        names[i].text = text_slice(from->item[i].name);
    qsort(names, from->count, sizeof(*names), compare_names);

    struct http_items items = {.headers = from, .name = "Connection"};
    for (struct slice item; http_next_item(&items, &item);) {
        const char *text = (const char *)item.data;
        struct field_name *name =
            find_name(names, from->count, http_trimmed(text, strcspn(text, ",;")));
        if (name)
            name->in_connection = true;
    }
    for (size_t i = 0; i < from->count; i++) {
        const struct http_header *header = &from->item[i];
        const struct slice name = text_slice(header->name);
        if (!is_local(header->name) && !find_name(names, from->count, name)->in_connection)
            http_headers_add(to, name, http_trimmed(header->value, strlen(header->value)));
    }
}
