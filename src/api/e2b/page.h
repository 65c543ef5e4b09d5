/* One page of a list. Ask the controller for `limit + 1` items, to learn if there are more. */
#pragma once

#include "api/e2b/call.h"

struct e2b_page {
    size_t limit;
    char after[TEMPLATE_NAME_MAX + 1]; /* the id of the item before the page, or "" */

    const char *list;
    struct buf body;
    size_t count;
    char last[TEMPLATE_NAME_MAX + 1];
    bool more;
};

#define autoe2bpage __attribute__((cleanup(e2b_page_free)))
void e2b_page_free(struct e2b_page *page);
/* Reads `limit` and `nextToken`. Start from {0}. */
MUST_USE bool e2b_page_open(struct e2b_call *call, const char *list_name, struct e2b_page *page);
/* Takes over `item`. False, with the item left out, once the page is full. */
bool e2b_page_add(struct e2b_page *page, const char *id, json_t *item);
/* Returns true, for a handler to return. */
bool e2b_page_respond(struct e2b_call *call, struct e2b_page *page);
