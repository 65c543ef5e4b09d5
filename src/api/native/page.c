#include "api/native/page.h"

#include "api/cursor.h"
#include "base/text.h"

enum {
    LIMIT_DEFAULT = 100,
    LIMIT_MAX = 1000,
    PAGE_MAX_SIZE = 8 * MIB,
    PAGE_END_SIZE = CURSOR_MAX_SIZE,
};

void page_free(struct page *page)
{
    buf_free(&page->body);
}

bool page_open(struct call *call, const char *list_name, struct page *page)
{
    const char *cursor = url_query(&call->exchange->url, "cursor");
    uint64_t asked = 0;
    if (!call_query_number(call, "limit", UINT16_MAX, &asked))
        return false;
    page->limit = asked ? MIN_OF(asked, LIMIT_MAX) : LIMIT_DEFAULT;
    text_format(page->list, sizeof(page->list), "%s %s %s", list_name, call->caller.org_id,
                call->sandbox_id);
    buf_append_text(&page->body, "{\"data\":[");
    struct error err;
    return !cursor || !cursor[0] ||
           cursor_decode(cursor, page->list, page->after, sizeof(page->after), &err) ||
           reject_field(&call->problem, STATUS_BAD_REQUEST, "cursor", "%s", err.text);
}

bool page_add(struct page *page, const char *key, json_t *item)
{
    autobuf struct buf text = {0};
    json_append(&text, item);
    json_decref(item);
    bool fits = page->body.size + text.size + PAGE_END_SIZE <= PAGE_MAX_SIZE;
    page->more = page->more || page->count == page->limit || (page->count > 0 && !fits);
    if (page->more)
        return false;
    buf_append_text(&page->body, page->count++ ? "," : "");
    buf_append(&page->body, text.data, text.size);
    text_copy(page->last, sizeof(page->last), key);
    return true;
}

bool page_respond(struct call *call, struct page *page)
{
    buf_append_text(&page->body, "],\"next_cursor\":");
    if (page->more) {
        buf_append_text(&page->body, "\"");
        cursor_encode(&page->body, page->list, page->last);
        buf_append_text(&page->body, "\"}");
    } else {
        buf_append_text(&page->body, "null}");
    }
    exchange_respond(call->exchange, STATUS_OK, JSON_MEDIA_TYPE, buf_slice(&page->body));
    return true;
}
