/* Why a request failed, and the management APIs' words for that. */
#pragma once

#include "control/network.h"
#include "control/refusal.h"

enum {
    STATUS_OK = 200,
    STATUS_CREATED = 201,
    STATUS_ACCEPTED = 202,
    STATUS_NO_CONTENT = 204,
    STATUS_BAD_REQUEST = 400,
    STATUS_UNAUTHORIZED = 401,
    STATUS_FORBIDDEN = 403,
    STATUS_NOT_FOUND = 404,
    STATUS_BAD_METHOD = 405,
    STATUS_REQUEST_TIMEOUT = 408,
    STATUS_CONFLICT = 409,
    STATUS_PRECONDITION_FAILED = 412,
    STATUS_TOO_LARGE = 413,
    STATUS_BAD_MEDIA_TYPE = 415,
    STATUS_BAD_SHAPE = 422,
    STATUS_TOO_MANY = 429,
    STATUS_INTERNAL = 500,
    STATUS_UNAVAILABLE = 503,
};

/* Start from {0}. */
struct problem {
    struct refusal why;
    int status;              /* 0 leaves it to the error's kind */
    const char *resource;    /* what was not found, if not the route's own object; or NULL */
    struct policy_flaw flaw; /* `why.field` may point into it */
};

/* Both are false. */
#define reject(problem, http_status, ...)                                                          \
    ((problem)->status = (http_status), fail(&(problem)->why.error, ERR_INVALID, __VA_ARGS__))
#define reject_field(problem, http_status, name, ...)                                              \
    ((problem)->status = (http_status), refuse_field(&(problem)->why, name, __VA_ARGS__))

/* After a policy's parser has set `flaw` and the error. False. */
bool reject_flaw(struct problem *problem);

struct verdict {
    int status;
    const char *code;
    bool retryable;
};

struct verdict problem_verdict(const struct problem *problem);
/* For the failure of a read of the request's body. */
int status_of_unread_body(enum error_kind kind);
/* The code of an operation that ended with this. */
const char *problem_operation_code(const struct refusal *why);
