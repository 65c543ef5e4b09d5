/* Who is let through to a guest's port, and what the others are told. */
#include "api/data/ports.h"

#include "api/data/interpreter.h"
#include "api/data/port_relay.h"
#include "api/data/problem.h"
#include "api/respond.h"
#include "base/log.h"
#include "base/text.h"
#include "control/entry.h"
#include "control/exposures.h"
#include "control/refusal.h"

#include <arpa/inet.h>
#include <netdb.h>

/* A request on its way to a port. */
struct passage {
    struct control *control;
    struct http_exchange *exchange;
    const char *sandbox_id;
    uint16_t port;
    bool by_session;
    struct port_rule rule;
};

void port_refuse(struct http_exchange *exchange, const struct guest_address *address, int status,
                 const char *message)
{
    respond_json(exchange, status,
                 json_pack("{si ss ss}", "code", status, "message", message, "sandboxId",
                           address->given_id));
}

static bool has_traffic_token(const struct passage *passage, const char *header)
{
    return control_entry_token_fits(passage->control, passage->sandbox_id, ENTRY_TRAFFIC,
                                    exchange_header(passage->exchange, header));
}

static bool is_visible(const struct passage *passage, struct refusal *why)
{
    if (passage->rule.visibility == VISIBILITY_PUBLIC)
        return true;
    if (passage->rule.visibility == VISIBILITY_NONE)
        return refuse(why, ERR_CLOSED, REASON_PORT_CLOSED,
                      "the port is not open: the sandbox does not expose port %u", passage->port);
    return has_traffic_token(passage, TRAFFIC_TOKEN_HEADER) ||
           has_traffic_token(passage, E2B_TRAFFIC_TOKEN_HEADER) ||
           refuse(why, ERR_DENIED, REASON_BAD_TOKEN,
                  "the port is private: send this sandbox's traffic access token in "
                  "" TRAFFIC_TOKEN_HEADER " or " E2B_TRAFFIC_TOKEN_HEADER);
}

/* This only reads, so one who is refused has neither woken the sandbox nor kept it awake. */
static bool admit(void *context, struct refusal *why)
{
    struct passage *passage = context;
    if (!control_port_rule(passage->control, passage->sandbox_id, passage->port, &passage->rule,
                           &why->error))
        return false;
    if (passage->by_session)
        return true;
    return is_visible(passage, why) &&
           (!passage->rule.runs_code ||
            interpreter_admit(passage->control, passage->exchange, passage->sandbox_id, why));
}

/* A listener on every address sees IPv4 clients as ::ffff:192.0.2.1. */
static const char *client_address(int fd, char text[NI_MAXHOST])
{
    static const char mapped[] = "::ffff:";
    struct sockaddr_storage address = {0};
    socklen_t size = sizeof(address);
    if (getpeername(fd, (struct sockaddr *)&address, &size) < 0 ||
        getnameinfo((struct sockaddr *)&address, size, text, NI_MAXHOST, NULL, 0, NI_NUMERICHOST))
        return "unknown";
    return text_starts(text, mapped) && strchr(text, '.') ? text + strlen(mapped) : text;
}

/* False if the client is still to be answered. */
static bool pass(struct passage *passage, struct refusal *why)
{
    struct http_exchange *exchange = passage->exchange;
    autovisit struct visit visit = {0};
    if (!admit(passage, why) ||
        !control_dial_port(passage->control, &passage->rule.owner, passage->sandbox_id,
                           passage->port, &visit, exchange_wait(exchange), why))
        return false;
    /* A sandbox that was still being made had no template to tell by. */
    autobuf struct buf environment = {0};
    if ((passage->port == INTERPRETER_PORT && !admit(passage, why)) ||
        (passage->rule.runs_code && !interpreter_environment(passage->control, passage->sandbox_id,
                                                             &environment, &why->error)))
        return false;

    char address[NI_MAXHOST];
    char agent_token[TOKEN_SIZE];
    char host[INGRESS_HOST_SIZE];
    control_entry_token(passage->control, passage->sandbox_id, ENTRY_AGENT, agent_token);
    text_copy(host, sizeof(host), passage->rule.host);
    /* Debuggers and development servers answer to no other name, and a session has none. */
    if (!host[0] && passage->by_session)
        text_format(host, sizeof(host), "localhost:%u", passage->port);
    const struct port_relay relay = {
        .exchange = exchange,
        .visit = &visit,
        .request = {.head = exchange->head,
                    .host = host[0] ? host : NULL,
                    .client_address = client_address(exchange_stream(exchange)->fd, address),
                    .scheme = exchange_is_secure(exchange) ? "https" : "http",
                    .agent_token = agent_token,
                    .by_session = passage->by_session,
                    .environment = environment.size ? buf_text(&environment) : NULL},
        .speaks_tls = passage->rule.speaks_tls,
        .still_allowed = admit,
        .context = passage,
    };
    return port_relay_run(&relay, why);
}

static int status_of(const struct refusal *why)
{
    switch (why->error.kind) {
    case ERR_INVALID:
        return 400;
    case ERR_DENIED:
        return 403;
    case ERR_LIMIT:
        return 429;
    case ERR_CANCELED:
    case ERR_CAPACITY:
    case ERR_UNAVAILABLE:
        return 503;
    case ERR_TIMEOUT:
        return 504;
    case ERR_SYSTEM:
        return 500;
    default:
        return 502;
    }
}

/* E2B's clients look for "was not found" and "port is not open". */
static void explain(struct http_exchange *exchange, const struct guest_address *address,
                    struct refusal *why)
{
    struct error *err = &why->error;
    int status = status_of(why);
    if (err->kind == ERR_NOT_FOUND) {
        error_set(err, err->kind, "the sandbox was not found");
    } else if (text_equal(why->reason, REASON_NOT_RUNNING)) {
        error_set(err, err->kind, "the sandbox was not found running: it is %s",
                  sandbox_state_names[why->state]);
    } else if (status == 500) {
        /* Anyone may be asking. */
        log_error("port %u of %s: %s", address->port, address->sandbox_id, err->text);
        error_set(err, err->kind, "the server failed; its log has the cause");
    }
    if (status == 429 || status == 503)
        exchange_add_header(exchange, "Retry-After", "2");
    exchange_add_header(exchange, "Access-Control-Allow-Origin", "*");
    port_refuse(exchange, address, status, err->text);
}

void port_serve(const struct api_settings *settings, struct http_exchange *exchange,
                const struct guest_address *address)
{
    struct passage passage = {settings->control, exchange, address->sandbox_id, address->port};
    struct refusal why = {0};
    if (!address->port)
        error_set(&why.error, ERR_INVALID,
                  "name a port from 1 to 65535, in E2b-Sandbox-Port or at the start of the Host");
    else if (pass(&passage, &why))
        return;
    explain(exchange, address, &why);
}

void port_serve_session(struct control *control, struct http_exchange *exchange,
                        const struct session *session, uint16_t port)
{
    struct passage passage = {control, exchange, session->sandbox_id, port, .by_session = true};
    struct refusal why = {0};
    if (pass(&passage, &why))
        return;
    exchange_add_header(exchange, "Access-Control-Allow-Origin", "*");
    problem_respond_refusal(exchange, &why, session->sandbox_id);
}
