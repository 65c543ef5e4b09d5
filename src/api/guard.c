#include "api/guard.h"

#include "api/address.h"
#include "base/text.h"

#include <netdb.h>

#define REQUEST_ID_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._:-"
#define ORG_HEADER "X-Space-Federated-Org-Id"
#define USER_HEADER "X-Space-Federated-User-Id"
#define CUT_MARK "..."

static bool take_request_id(struct guard *guard, const char *header)
{
    const char *id = exchange_header(guard->exchange, header);
    return id && id[0] && !id[strspn(id, REQUEST_ID_CHARACTERS)] &&
           text_copy(guard->deed.entry.request_id, REQUEST_ID_SIZE, id);
}

static void hear_status(void *context, int status)
{
    struct guard *guard = context;
    if (guard->deed.recorded || !(guard->audited || status == STATUS_FORBIDDEN))
        return;
    guard->deed.entry.status = status;
    control_record(guard->control, &guard->deed);
}

void guard_open(struct guard *out, struct control *control, struct http_exchange *exchange)
{
    *out = (struct guard){control, exchange};
    if (!take_request_id(out, "X-Request-Id") && !take_request_id(out, "X-Correlation-Id"))
        id_new(out->deed.entry.request_id, "req_");
    exchange_add_header(exchange, "X-Request-Id", out->deed.entry.request_id);
    observation_begin(&out->observation, exchange, out->deed.entry.request_id);
}

void guard_close(struct guard *guard)
{
    hear_status(guard, 0);
    if (guard->exchange->on_status_context == guard)
        guard->exchange->on_status = NULL;
    observation_end(&guard->observation, guard->exchange, &guard->deed);
}

/* No header counts, since any client can send one. */
static void note_address(struct guard *guard)
{
    struct sockaddr_storage peer;
    socklen_t size = sizeof(peer);
    char *address = guard->deed.entry.address;
    if (getpeername(exchange_socket(guard->exchange), (struct sockaddr *)&peer, &size) < 0 ||
        getnameinfo((struct sockaddr *)&peer, size, address, CLIENT_ADDRESS_SIZE, NULL, 0,
                    NI_NUMERICHOST) != 0)
        address[0] = '\0';
}

void guard_describe(struct guard *guard, const struct guarded_route *route)
{
    note_address(guard);
    text_format(guard->deed.entry.action, AUDIT_ACTION_SIZE, "%s %s%s%s", route->method,
                route->path, route->action ? ":" : "", route->action ? route->action : "");
}

static void watch_response(struct guard *guard)
{
    guard->exchange->on_status = hear_status;
    guard->exchange->on_status_context = guard;
}

static bool act_for_user(struct guard *guard, const char *org, const char *user,
                         struct problem *problem)
{
    struct principal *who = &guard->deed.who;
    if (who->token.trusted && !(org && user))
        return reject(problem, STATUS_BAD_REQUEST, ORG_HEADER " and " USER_HEADER " go together");
    if (control_act_for(guard->control, who, org, user, &problem->why.error))
        return true;
    if (problem->why.error.kind == ERR_DENIED &&
        control_meter(guard->control, who, false, &problem->why)) {
        guard_describe(guard, &(struct guarded_route){"act for", "a user"});
        watch_response(guard);
    }
    return false;
}

bool guard_identify(struct guard *guard, const char *token, struct problem *problem)
{
    struct error *err = &problem->why.error;
    if (!control_identify(guard->control, token, &guard->deed.who, err)) {
        if (err->kind == ERR_DENIED)
            problem->status = STATUS_UNAUTHORIZED;
        return false;
    }
    const char *org = exchange_header(guard->exchange, ORG_HEADER);
    const char *user = exchange_header(guard->exchange, USER_HEADER);
    return (!org && !user) || act_for_user(guard, org, user, problem);
}

/* A sandbox has one spelling in the log, whichever API named it. */
static const char *spell_target(const char *text, bool is_sandbox, char id[ID_SIZE])
{
    return is_sandbox && id_expand(text, SANDBOX_ID_PREFIX, id) ? id : text;
}

/* What a client can pad, such as a team before a name or zeros before a port, comes first. */
static void add_end_of(struct deed *deed, const char *text, size_t room)
{
    size_t size = strlen(text);
    autofree char *end =
        size > room ? must_format(CUT_MARK "%s", text + size - room + strlen(CUT_MARK)) : NULL;
    deed_add_target(deed, end ? end : text);
}

/* If they do not all fit, each gets an equal share, so that none can push another out. */
static void note_captures(struct guard *guard, const char *path, const char *const *captures)
{
    char ids[ROUTE_MAX_CAPTURES][ID_SIZE];
    const char *targets[ROUTE_MAX_CAPTURES];
    size_t count = 0, total = 0;
    for (const char *at = strchr(path, '{'); at; at = strchr(at + 1, '{'), count++) {
        targets[count] = spell_target(captures[count], text_starts(at, "{sandbox"), ids[count]);
        total += strlen(targets[count]) + 1;
    }
    for (size_t i = 0; i < count; i++)
        add_end_of(&guard->deed, targets[i],
                   total > AUDIT_TARGET_SIZE ? AUDIT_TARGET_SIZE / count - 1 : SIZE_MAX);
}

bool guard_admit(struct guard *guard, const struct guarded_route *route,
                 const char *const *captures, struct problem *problem)
{
    const bool gets = text_equal(route->method, "GET");
    const enum role usual = gets ? ROLE_READ_ONLY : ROLE_MEMBER;
    if (!control_meter(guard->control, &guard->deed.who, route->personal, &problem->why))
        return false;
    guard_describe(guard, route);
    note_captures(guard, route->path, captures);
    guard->audited = !gets && !route->only_reads;
    watch_response(guard);
    return role_check(&guard->deed.who.caller, route->role ? route->role : usual, &problem->why);
}

void guard_note_result(struct guard *guard, const json_t *body)
{
    static const char *const keys[] = {
        "sandbox_id",  "sandboxID",  "operation_id", "session_id", "credential_reference_id",
        "snapshot_id", "snapshotID", "secretID",     "job_id",     "buildID",
    };
    for (size_t i = 0; guard->audited && i < COUNT_OF(keys); i++) {
        char id[ID_SIZE];
        const char *given = json_text_at(body, keys[i]);
        const char *target =
            given ? spell_target(given, text_starts(keys[i], "sandbox"), id) : NULL;
        if (target && !strstr(guard->deed.entry.target, target))
            deed_add_target(&guard->deed, target);
    }
}
