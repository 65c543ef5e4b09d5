#include "api/problem.h"

#include "base/text.h"
#include "control/refusal.h"

static const struct verdict verdict_of_kind[ERR_KIND_COUNT] = {
    [ERR_NONE] = {STATUS_INTERNAL, "internal", true},
    [ERR_INVALID] = {STATUS_BAD_REQUEST, "invalid_request", false},
    [ERR_NOT_FOUND] = {STATUS_NOT_FOUND, "not_found", false},
    [ERR_CONFLICT] = {STATUS_CONFLICT, "conflict", false},
    [ERR_DENIED] = {STATUS_FORBIDDEN, "forbidden", false},
    [ERR_LIMIT] = {STATUS_TOO_MANY, "rate_limited", true},
    [ERR_CAPACITY] = {STATUS_UNAVAILABLE, "capacity_unavailable", true},
    [ERR_NO_SPACE] = {STATUS_PRECONDITION_FAILED, "failed_precondition", false},
    [ERR_PRECONDITION] = {STATUS_PRECONDITION_FAILED, "failed_precondition", false},
    [ERR_TIMEOUT] = {STATUS_UNAVAILABLE, "service_unavailable", true},
    [ERR_CANCELED] = {STATUS_UNAVAILABLE, "service_unavailable", true},
    [ERR_CLOSED] = {STATUS_UNAVAILABLE, "service_unavailable", true},
    [ERR_PROTOCOL] = {STATUS_UNAVAILABLE, "service_unavailable", true},
    [ERR_UNSUPPORTED] = {STATUS_BAD_REQUEST, "invalid_request", false},
    [ERR_SYSTEM] = {STATUS_INTERNAL, "internal", true},
    [ERR_UNUSABLE] = {STATUS_PRECONDITION_FAILED, "failed_precondition", false},
    [ERR_UNAVAILABLE] = {STATUS_UNAVAILABLE, "service_unavailable", true},
};

bool reject_flaw(struct problem *problem)
{
    problem->why.field = problem->flaw.field;
    problem->status = problem->flaw.shape ? STATUS_BAD_SHAPE : STATUS_BAD_REQUEST;
    return false;
}

static struct verdict verdict_of_status(int status)
{
    switch (status) {
    case STATUS_UNAUTHORIZED:
        return (struct verdict){status, "unauthorized", false};
    case STATUS_NOT_FOUND:
        return verdict_of_kind[ERR_NOT_FOUND];
    case STATUS_INTERNAL:
        return verdict_of_kind[ERR_SYSTEM];
    case STATUS_UNAVAILABLE:
        return verdict_of_kind[ERR_TIMEOUT];
    default:
        return (struct verdict){status, "invalid_request", false};
    }
}

struct verdict problem_verdict(const struct problem *problem)
{
    if (problem->status)
        return verdict_of_status(problem->status);
    if (text_equal(problem->why.reason, REASON_KEY_REUSED))
        return (struct verdict){STATUS_CONFLICT, "idempotency_conflict", false};
    if (refusal_is_quota(&problem->why))
        return (struct verdict){STATUS_TOO_MANY, "quota_exceeded", false};
    return verdict_of_kind[problem->why.error.kind];
}

int status_of_unread_body(enum error_kind kind)
{
    if (kind == ERR_LIMIT)
        return STATUS_TOO_LARGE;
    if (kind == ERR_TIMEOUT)
        return STATUS_REQUEST_TIMEOUT;
    return kind == ERR_CANCELED ? STATUS_UNAVAILABLE : STATUS_BAD_REQUEST;
}

const char *problem_operation_code(const struct refusal *why)
{
    enum error_kind kind = why->error.kind;
    if (refusal_is_quota(why))
        return "quota_exceeded";
    return kind == ERR_SYSTEM || kind == ERR_CANCELED ? "operation_failed"
                                                      : verdict_of_kind[kind].code;
}
