/* The archives of COPY steps. Clients ask where to put one, and then send it with no key. */
#include "api/e2b/build_files.h"

#include "api/address.h"
#include "api/e2b/build_plan.h"
#include "api/upload_body.h"
#include "base/clock.h"
#include "base/text.h"
#include "control/tickets.h"

#include <strings.h>

#define FILES_PATH "/templates/{name}/files/{hash}"

enum {
    TICKET_MS = HOUR_MS /* in which an upload must begin */
};

static char *alias_of(const char *hash)
{
    return must_format("e2b:%s", hash);
}

static bool look_up(struct e2b_call *call, const char *hash, char digest[DIGEST_SIZE], bool *found)
{
    struct error *err = &call->problem.why.error;
    autofree char *alias = alias_of(hash);
    uint64_t size = 0;
    *found = control_find_upload(call->control, &call->caller, alias, digest, &size, err);
    return *found || err->kind == ERR_NOT_FOUND;
}

bool e2b_find_upload(void *context, const char *hash, char digest[DIGEST_SIZE])
{
    struct e2b_call *call = context;
    bool found = false;
    return look_up(call, hash, digest, &found) &&
           (found || reject(&call->problem, STATUS_BAD_REQUEST,
                            "no files were uploaded with the hash %s", hash));
}

static bool check_hash(struct e2b_call *call)
{
    return e2b_hash_valid(call->hash) ||
           reject(&call->problem, STATUS_BAD_REQUEST,
                  "a hash has up to %d letters, digits, _ and -", E2B_HASH_MAX);
}

/* The way by which the client came. A proxy's word for that goes back to that client alone. */
static bool append_own_origin(struct e2b_call *call, struct buf *out)
{
    const char *scheme = exchange_header(call->exchange, "X-Forwarded-Proto");
    const char *host = exchange_header(call->exchange, "X-Forwarded-Host");
    if (!host)
        host = exchange_header(call->exchange, "Host");
    size_t size = host ? strspn(host, HOST_CHARACTERS) : 0;
    if (!size || (host[size] && host[size] != ','))
        return reject(&call->problem, STATUS_BAD_REQUEST, "the Host header must name this server");
    bool secure = scheme ? strncasecmp(scheme, "https", strlen("https")) == 0
                         : exchange_is_secure(call->exchange);
    buf_printf(out, "%s://%.*s", secure ? "https" : "http", (int)size, host);
    return true;
}

static bool offer_upload(struct e2b_call *call)
{
    char digest[DIGEST_SIZE], ticket[TICKET_SIZE];
    autobuf struct buf url = {0};
    bool present = false;
    if (!check_hash(call) || !look_up(call, call->hash, digest, &present) ||
        !append_own_origin(call, &url))
        return false;
    autofree char *alias = alias_of(call->hash);
    control_issue_ticket(call->control, &call->caller, alias, clock_wall_ms() + TICKET_MS, ticket);
    buf_append_text(&url, "/templates/");
    url_encode(&url, call->name);
    buf_printf(&url, "/files/%s?ticket=%s", call->hash, ticket);
    /* With the URL either way, for a client that was told to upload afresh. */
    return e2b_respond(call, STATUS_CREATED,
                       json_pack("{sb ss}", "present", present, "url", buf_text(&url)));
}

static bool take_upload(struct e2b_call *call)
{
    const char *ticket = e2b_query(call, "ticket");
    autofree char *alias = alias_of(call->hash);
    struct kept_upload kept;
    return check_hash(call) &&
           control_redeem_ticket(call->control, ticket ? ticket : "", alias, &call->caller,
                                 &call->problem.why.error) &&
           keep_request_body(call->control, &call->caller, call->exchange, alias, NULL, &kept,
                             &call->problem) &&
           e2b_respond(call, STATUS_OK, json_object());
}

const struct e2b_route e2b_upload_route = {"PUT", FILES_PATH, take_upload};

const struct e2b_route e2b_file_routes[] = {
    {"GET", FILES_PATH, offer_upload, ROLE_MEMBER},
    {0},
};
