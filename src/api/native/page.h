/* One page of a list. Ask the controller for `limit + 1` items, to learn if there are more. */
#pragma once

#include "api/native/call.h"

enum {
    PAGE_KEY_SIZE = TEMPLATE_NAME_MAX + 1
};

struct page {
    size_t limit;
    char after[PAGE_KEY_SIZE]; /* the key of the item before the page, or "" */

    char list[3 * ID_SIZE];
    struct buf body;
    size_t count;
    char last[PAGE_KEY_SIZE];
    bool more;
};

#define autopage __attribute__((cleanup(page_free)))
void page_free(struct page *page);

/* Reads `limit` and `cursor`. Start from {0}. */
MUST_USE bool page_open(struct call *call, const char *list_name, struct page *page);
/* Takes over `item`. False, with the item left out, once the page is full. */
bool page_add(struct page *page, const char *key, json_t *item);
/* Returns true, for a handler to return. */
bool page_respond(struct call *call, struct page *page);
