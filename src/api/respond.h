/* Whole responses, as every service here sends them. */
#pragma once

#include "base/json.h"
#include "http/exchange.h"

#define JSON_MEDIA_TYPE "application/json"
#define TEXT_MEDIA_TYPE "text/plain; charset=utf-8"

/* Takes over `body`, which is NULL if there is none. */
void respond_json(struct http_exchange *exchange, int status, json_t *body);
