#include "gateway/flow.h"

#include "base/text.h"
#include "gateway/state.h"

#include <stdarg.h>
#include <stdio.h>

enum {
    DIAL_TIMEOUT_MS = 30000,
    NEXT_ADDRESS_AFTER_MS = 4000,
};

static struct connection *connection_of(struct flow *flow)
{
    return (struct connection *)flow;
}

void ruling_free(struct ruling *ruling)
{
    config_drop(&ruling->config);
}

struct config *flow_config(struct flow *flow)
{
    return gateway_config(connection_of(flow)->gateway);
}

void flow_refuse(struct flow *flow, struct ruling *ruling, const char *format, ...)
{
    char text[ERROR_TEXT_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    text_printable(ruling->reason, REASON_SIZE, text, strlen(text));
    text_format(ruling->advice, ADVICE_SIZE, "Airlock refused this request: %s\n", ruling->reason);
    ruling->allowed = false;
    ruling->credential_count = 0;
    ruling->header_rule = NULL;
    if (!ruling->host.text[0])
        ruling->host = flow->host;
}

static void advise(struct ruling *ruling, const struct judgement *verdict,
                   const struct target *target, const char *method)
{
    char host[HOST_SIZE + sizeof(":65535")];
    text_copy(host, sizeof(host), ruling->host.text);
    if (!target->name[0] && target->has_address)
        address_format(host, &target->address);
    if (!is_web_port(target->port))
        text_format(host + strlen(host), sizeof(":65535"), ":%u", target->port);
    bool can_allow = verdict->by_default && !verdict->by_ceiling;
    const char *remedy =
        can_allow ? "To allow it, run outside the sandbox: airlock net allow SANDBOX "
        : verdict->by_ceiling
            ? "Only an operator can change the ceiling. To see it, run: airlock org limits"
            : "To see the policy, run outside the sandbox: airlock net show SANDBOX";
    text_format(ruling->advice, ADVICE_SIZE,
                "Airlock's network policy refused this %.32s request to %s.\nRule: %s\n%s%s\n",
                method, host, verdict->reason, remedy, can_allow ? host : "");
}

/* Finds whom the request is for. False after a refusal. */
static bool read_authority(struct flow *flow, const struct flow_request *request,
                           struct ruling *out)
{
    struct host host = flow->host;
    uint16_t port = 0;
    if (request->authority && !host_parse_authority(text_slice(request->authority), &host, &port)) {
        flow_refuse(flow, out, "the request's host is malformed");
        return false;
    }
    out->host = host;
    if (strcasecmp(request->method, "CONNECT") == 0)
        flow_refuse(flow, out, "CONNECT is not allowed: connect directly, without a proxy");
    else if (flow->carrier == CARRIER_TLS && !text_equal(host.text, flow->host.text))
        flow_refuse(flow, out, "the request's host differs from the TLS server name, %s",
                    flow->host.text);
    else if (port && port != flow->port)
        flow_refuse(flow, out, "the request names port %u, but came to port %u", port, flow->port);
    else
        return true;
    return false;
}

static void add_credentials(const struct flow *flow, const struct flow_request *request,
                            struct ruling *out)
{
    const struct binding *binding[POLICY_MAX_BINDINGS];
    size_t count = policy_match_credentials(&out->config->policy, out->host.text, flow->port,
                                            request->method, request->path, binding);
    for (size_t i = 0; i < count; i++) {
        const char *secret = config_secret(out->config, binding[i]->reference_id, out->host.text);
        if (secret)
            out->credential[out->credential_count++] = (struct credential){binding[i], secret};
    }
    if (!method_reflects(request->method))
        out->header_rule = policy_header_rule(&out->config->policy, out->host.text, flow->port);
}

static bool same_route(const struct route *a, const struct route *b)
{
    return a->set && b->set && a->by_name == b->by_name &&
           text_equal(a->target.name, b->target.name);
}

void flow_judge(struct flow *flow, const struct flow_request *request, struct ruling *out)
{
    struct connection *connection = connection_of(flow);
    ruling_free(out);
    HOLD(&connection->gateway->lock);
    *out = (struct ruling){.config = config_hold(connection->gateway->config)};
    if (!read_authority(flow, request, out))
        return;
    struct target target = connection->base;
    target.carrier = flow->carrier;
    if (!out->host.is_address)
        text_copy(target.name, sizeof(target.name), out->host.text);

    const struct policy *policy = &out->config->policy;
    struct judgement verdict =
        bounds_judge_request(&out->config->bounds, policy, &target, request->method, request->path);
    if (verdict.allowed && (connection->cut || flow->refused))
        verdict = (struct judgement){.reason = "the connection was refused or cut"};
    text_copy(out->reason, REASON_SIZE, verdict.reason);
    if (!verdict.allowed) {
        advise(out, &verdict, &target, request->method);
        return;
    }
    connection->allowed = (struct route){true, target, verdict.by_name};
    out->allowed = true;
    out->redial = flow->carrier == CARRIER_TLS
                      ? !connection->dialled.set
                      : !same_route(&connection->allowed, &connection->dialled);
    out->masked = policy_has_credentials(policy, out->host.text);
    if (flow->carrier == CARRIER_TLS)
        add_credentials(flow, request, out);
}

/* `peer` is NULL where an upstream proxy resolves the name. */
static bool may_reach(const struct connection *connection, const struct address *peer,
                      struct error *err)
{
    const struct route *route = &connection->allowed;
    if (connection->cut)
        return fail(err, ERR_CANCELED, "the connection was cut");
    if (!route->by_name)
        return true;
    const struct config *config = connection->gateway->config;
    struct judgement verdict =
        bounds_judge_resolved(&config->bounds, &config->policy, &route->target, peer);
    return verdict.allowed || fail(err, ERR_DENIED, "%s", verdict.reason);
}

static bool may_reach_now(const struct connection *connection, const struct address *peer,
                          struct error *err)
{
    HOLD(&connection->gateway->lock);
    return may_reach(connection, peer, err);
}

static bool dial_peer(struct connection *connection, const struct address *peer, struct wait wait,
                      struct error *err)
{
    autoconfig struct config *config = gateway_config(connection->gateway);
    char address[ADDRESS_TEXT_SIZE];
    if (peer)
        address_format(address, peer);
    autoclose int origin = -1;
    if (!may_reach_now(connection, peer, err) ||
        !dialler_connect(config->dialler, peer ? address : connection->allowed.target.name,
                         connection->flow.port, &origin, wait, err))
        return false;
    /* The policy may have changed meanwhile. */
    HOLD(&connection->gateway->lock);
    if (!may_reach(connection, peer, err))
        return false;
    if (peer && bounds_withdraw(&config->bounds, &connection->gateway->config->bounds, peer))
        return fail(err, ERR_DENIED, "the address has left the organisation's private ranges");
    connection_set_origin(connection, fd_move(&origin));
    connection->has_peer = peer;
    if (peer)
        connection->peer = *peer;
    return true;
}

static bool dial_name(struct connection *connection, struct wait wait, struct error *err)
{
    const struct target *target = &connection->allowed.target;
    struct resolution found;
    if (!lookup_name(connection->gateway, target->name, &found, wait, err))
        return false;
    if (!found.count)
        return dial_peer(connection, NULL, wait, err);
    /* Among the name's own addresses, the guest may choose. */
    size_t first = 0;
    for (size_t i = 0; i < found.count; i++)
        if (address_equal(&found.address[i], &target->address))
            first = i;
    for (size_t i = 0; i < found.count; i++) {
        struct wait turn = i + 1 < found.count ? wait_within(wait, NEXT_ADDRESS_AFTER_MS) : wait;
        struct error problem;
        if (dial_peer(connection, &found.address[(first + i) % found.count], turn, &problem))
            return true;
        if (!i || err->kind == ERR_DENIED)
            *err = problem;
    }
    return false;
}

static void drop_origin(struct connection *connection)
{
    HOLD(&connection->gateway->lock);
    connection_set_origin(connection, -1);
}

bool flow_dial(struct flow *flow, int *origin, struct error *err)
{
    struct connection *connection = connection_of(flow);
    const struct route *route = &connection->allowed;
    drop_origin(connection);
    if (!route->set)
        return fail(err, ERR_DENIED, "the connection was refused");
    struct wait wait = wait_within(wait_until_canceled(flow->cancel_fd), DIAL_TIMEOUT_MS);
    if (!(route->by_name && !route->known_address
              ? dial_name(connection, wait, err)
              : dial_peer(connection, &route->target.address, wait, err)))
        return false;
    *origin = connection->origin;
    return true;
}

/* With the address that was reached, or else the one that the guest asked for. */
static void record(struct connection *connection, struct decision decision)
{
    char address[ADDRESS_TEXT_SIZE] = "";
    if (decision.allowed && connection->dialled.set && connection->has_peer)
        address_format(address, &connection->peer);
    else if (connection->base.has_address)
        address_format(address, &connection->base.address);
    if (!decision.allowed)
        connection->denied = true;
    decision.address = address;
    decision.port = connection->flow.port;
    decisions_write(connection->gateway->log, &decision);
}

void connection_log(struct connection *connection, const struct target *target, bool allowed,
                    const char *reason)
{
    static const enum protocol protocols[] = {[CARRIER_OPAQUE] = PROTOCOL_TCP,
                                              [CARRIER_TLS] = PROTOCOL_TLS,
                                              [CARRIER_HTTP] = PROTOCOL_HTTP};
    record(connection, (struct decision){.allowed = allowed,
                                         .protocol = protocols[target->carrier],
                                         .host = target->name,
                                         .reason = reason});
}

void flow_log(struct flow *flow, const struct flow_request *request, const struct ruling *ruling)
{
    connection_of(flow)->logged_request |= request != NULL;
    enum protocol encrypted = request ? PROTOCOL_HTTPS : PROTOCOL_TLS;
    record(connection_of(flow),
           (struct decision){
               .allowed = ruling->allowed,
               .protocol = flow->carrier == CARRIER_TLS ? encrypted : PROTOCOL_HTTP,
               .host = ruling->host.is_address ? NULL : ruling->host.text,
               .method = request ? request->method : NULL,
               .path = request ? request->path : NULL,
               .reason = ruling->reason,
               .credential_rule = ruling->credential_count
                                      ? ruling->credential[0].binding->rule_id
                                      : json_text_at(ruling->header_rule, "host"),
           });
}

void flow_abort(struct flow *flow)
{
    reset_on_close(flow->guest);
    if (connection_of(flow)->origin >= 0)
        reset_on_close(connection_of(flow)->origin);
}
