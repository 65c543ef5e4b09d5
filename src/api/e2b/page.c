#include "api/e2b/page.h"

#include "api/cursor.h"
#include "api/respond.h"
#include "base/text.h"

enum {
    PAGE_LIMIT_DEFAULT = 100,
    PAGE_LIMIT_MAX = 1000,
};

void e2b_page_free(struct e2b_page *page)
{
    buf_free(&page->body);
}

bool e2b_page_open(struct e2b_call *call, const char *list_name, struct e2b_page *page)
{
    const char *token = e2b_query(call, "nextToken");
    int64_t limit = 0;
    if (!e2b_query_number(call, "limit", INT32_MAX, &limit))
        return false;
    page->limit = limit ? (size_t)MIN_OF(limit, PAGE_LIMIT_MAX) : PAGE_LIMIT_DEFAULT;
    page->list = list_name;
    struct error err;
    return !token || cursor_decode(token, list_name, page->after, sizeof(page->after), &err) ||
           reject(&call->problem, STATUS_BAD_REQUEST,
                  "nextToken must be an X-Next-Token of this same list");
}

bool e2b_page_add(struct e2b_page *page, const char *id, json_t *item)
{
    json_auto_t *owned = item;
    page->more = page->count == page->limit;
    if (page->more)
        return false;
    buf_append_text(&page->body, page->count++ ? "," : "[");
    json_append(&page->body, owned);
    text_copy(page->last, sizeof(page->last), id);
    return true;
}

bool e2b_page_respond(struct e2b_call *call, struct e2b_page *page)
{
    autobuf struct buf token = {0};
    if (page->more) {
        cursor_encode(&token, page->list, page->last);
        exchange_add_header(call->exchange, "X-Next-Token", buf_text(&token));
    }
    buf_append_text(&page->body, page->count ? "]" : "[]");
    exchange_respond(call->exchange, STATUS_OK, JSON_MEDIA_TYPE, buf_slice(&page->body));
    return true;
}
