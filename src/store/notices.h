/* Notices as they travel: lines of a topic's number, a space and the subject. */
#pragma once

#include "base/buf.h"
#include "store/sharing.h"

enum {
    NOTICES_MAX = 4096,
    NOTICE_SUBJECT_MAX = 255,
    NOTICE_PAYLOAD_MAX = 7999, /* PostgreSQL's */
};

/* Each one once, in the order of their first adding. Start from {0}. */
struct notices {
    json_t *lines; /* as its keys */
};

#define autonotices __attribute__((cleanup(notices_free)))
void notices_free(struct notices *notices);
/* One that cannot travel, or is one too many, becomes TOPIC_ANY. */
void notices_add(struct notices *notices, enum topic topic, const char *subject);
void notices_merge(struct notices *notices, const struct notices *later);
/* Adds as many payloads as they need. */
void notices_write(const struct notices *notices, struct names *payloads);
/* A line that this build cannot read is heard as TOPIC_ANY. */
void notices_read(const char *payload, notice_handler *hear, void *context);
