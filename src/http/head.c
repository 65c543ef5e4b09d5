/* The headers of a message: keeping, finding and reading lists. */
#include "http/head.h"

#include "base/text.h"

#include <strings.h>

void http_headers_free(struct http_headers *headers)
{
    for (size_t i = 0; i < headers->count; i++) {
        free(headers->item[i].name);
        free(headers->item[i].value);
    }
    free(headers->item);
    *headers = (struct http_headers){0};
}

void http_headers_add(struct http_headers *headers, struct slice name, struct slice value)
{
    headers->item = must_realloc(headers->item, (headers->count + 1) * sizeof(*headers->item));
    headers->item[headers->count++] =
        (struct http_header){must_strndup((const char *)name.data, name.size),
                             must_strndup((const char *)value.data, value.size)};
}

void http_headers_remove(struct http_headers *headers, const char *name)
{
    size_t kept = 0;
    for (size_t i = 0; i < headers->count; i++) {
        struct http_header header = headers->item[i];
        if (strcasecmp(header.name, name) != 0) {
            headers->item[kept++] = header;
        } else {
            free(header.name);
            free(header.value);
        }
    }
    headers->count = kept;
}

void http_headers_set(struct http_headers *headers, const char *name, const char *value)
{
    http_headers_remove(headers, name);
    http_headers_add(headers, text_slice(name), text_slice(value));
}

void http_head_free(struct http_head *head)
{
    free(head->target);
    http_headers_free(&head->headers);
    *head = (struct http_head){0};
}

const char *http_header(const struct http_headers *headers, const char *name)
{
    for (size_t i = 0; i < headers->count; i++)
        if (strcasecmp(headers->item[i].name, name) == 0)
            return headers->item[i].value;
    return NULL;
}

size_t http_header_count(const struct http_headers *headers, const char *name)
{
    size_t count = 0;
    for (size_t i = 0; i < headers->count; i++)
        count += strcasecmp(headers->item[i].name, name) == 0;
    return count;
}

struct slice http_trimmed(const char *text, size_t size)
{
    while (size && (*text == ' ' || *text == '\t')) {
        text++;
        size--;
    }
    while (size && (text[size - 1] == ' ' || text[size - 1] == '\t'))
        size--;
    return (struct slice){(const uint8_t *)text, size};
}

bool http_next_item(struct http_items *items, struct slice *out)
{
    for (;;) {
        while (!items->at || !*items->at) {
            if (items->next_header == items->headers->count)
                return false;
            const struct http_header *header = &items->headers->item[items->next_header++];
            items->at = strcasecmp(header->name, items->name) == 0 ? header->value : NULL;
        }
        size_t size = strcspn(items->at, ",");
        *out = http_trimmed(items->at, size);
        items->at += size + (items->at[size] == ',');
        if (out->size)
            return true;
    }
}

static bool is_zero_weight(struct slice parameter)
{
    if (parameter.size < 3 || strncasecmp((const char *)parameter.data, "q=0", 3) != 0)
        return false;
    for (size_t i = 3; i < parameter.size; i++)
        if (parameter.data[i] != '.' && parameter.data[i] != '0')
            return false;
    return true;
}

static bool item_offers(struct slice item, const char *wanted)
{
    autofree char *text = must_strndup((const char *)item.data, item.size);
    size_t size = strcspn(text, ";");
    struct slice name = http_trimmed(text, size);
    if (name.size != strlen(wanted) || strncasecmp((const char *)name.data, wanted, name.size) != 0)
        return false;
    for (const char *at = text + size; *at++; at += size) {
        size = strcspn(at, ";");
        if (is_zero_weight(http_trimmed(at, size)))
            return false;
    }
    return true;
}

bool http_header_lists(const struct http_headers *headers, const char *name, const char *item)
{
    struct http_items items = {.headers = headers, .name = name};
    for (struct slice listed; http_next_item(&items, &listed);)
        if (item_offers(listed, item))
            return true;
    return false;
}
