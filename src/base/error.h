/* Errors gain context as they rise and are logged once. The kind picks the HTTP status. */
#pragma once

#include "base/scope.h"

/* These numbers cross process boundaries and live on in snapshots: only append. */
enum error_kind {
    ERR_NONE,
    ERR_INVALID,      /* the request is wrong */
    ERR_NOT_FOUND,    /* what it names does not exist */
    ERR_CONFLICT,     /* not possible in the current state */
    ERR_DENIED,       /* not permitted */
    ERR_LIMIT,        /* a named limit was reached */
    ERR_CAPACITY,     /* the host has no room */
    ERR_NO_SPACE,     /* a disk is full */
    ERR_PRECONDITION, /* something must be set up or changed first */
    ERR_TIMEOUT,
    ERR_CANCELED,
    ERR_CLOSED,   /* the peer went away */
    ERR_PROTOCOL, /* the peer sent nonsense */
    ERR_UNSUPPORTED,
    ERR_SYSTEM,
    ERR_UNUSABLE,    /* saved memory is damaged, or not for this host */
    ERR_UNAVAILABLE, /* the database, the bucket or a worker is out of reach for now */
    ERR_KIND_COUNT
};

enum {
    ERROR_TEXT_SIZE = 512
};

struct error {
    enum error_kind kind;
    int sys;                    /* errno, or 0 */
    char text[ERROR_TEXT_SIZE]; /* inline, so failing never allocates; always valid UTF-8 */
};

PRINTF_LIKE(3) void error_set(struct error *err, enum error_kind kind, const char *format, ...);
PRINTF_LIKE(2) void error_set_errno(struct error *err, const char *format, ...);
PRINTF_LIKE(2) void error_wrap(struct error *err, const char *format, ...);

static inline bool error_result(void)
{
    return false;
}

/*
 * Each is false, for `return fail(...)`; as macros, so that static analysis sees that too.
 * fail_errno appends strerror(errno), and fail_wrap prefixes the text that is already there.
 */
#define fail(err, kind, ...) (error_set(err, kind, __VA_ARGS__), error_result())
#define fail_errno(err, ...) (error_set_errno(err, __VA_ARGS__), error_result())
#define fail_wrap(err, ...) (error_wrap(err, __VA_ARGS__), error_result())
