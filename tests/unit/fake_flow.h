/*
 * A flow over socket pairs, in place of the gateway's. It allows api.test, which has a credential
 * rule, and open.test. Unlike a real one it hands out secrets without TLS, so tests can read both
 * ends.
 */
#pragma once

#include "base/text.h"
#include "base/wait.h"
#include "gateway/flow.h"

#include <stdarg.h>
#include <stdio.h>

#define SECRET "s3cr3t/t0k3n+value"
#define STARS "******************"

struct fake_flow {
    struct flow flow;
    struct config *config;
    char wanted[HOST_SIZE], dialled[HOST_SIZE];
    int origin;    /* the proxy's end */
    int guest_end; /* the far end */
    void (*on_dial)(int origin_end);
    atomic_int dials, refusals;
    char last_advice[ADVICE_SIZE];
    atomic_bool aborted;
    bool unmasked; /* a request was for open.test */
};

static struct fake_flow fake;

static struct config *fake_config(void)
{
    static const char document[] =
        "{\"secrets\": {\"token\": {\"value\": \"" SECRET "\", \"hosts\": []}},"
        " \"policy\": {\"egress\": {\"default_action\": \"deny\"}, \"tls_interception\": \"on\","
        "  \"network_credential_rules\": [{\"rule_id\": \"api\", \"supported_http_methods\": "
        "[\"*\"],"
        "   \"destination\": {\"exact_host\": \"api.test\", \"path_prefix\": \"/own\"},"
        "   \"credential_header_bindings\": [{\"header_name\": \"Authorization\","
        "    \"credential_reference_id\": \"token\", \"scheme\": \"auto\"}]}]}}";
    struct config *config = NULL;
    struct error err = {0};
    if (!config_parse(text_slice(document), -1, -1, NULL, &config, &err))
        abort();
    return config;
}

static void open_pair(int *near, int *far)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) < 0)
        abort();
    *near = pair[0];
    *far = pair[1];
}

/* `on_dial` is given the far end of each new connection to the origin, to own. */
static void fake_open(void (*on_dial)(int origin_end))
{
    struct error err = {0};
    fake = (struct fake_flow){.flow = {.carrier = CARRIER_HTTP, .port = PORT_HTTP},
                              .config = fake_config(),
                              .origin = -1,
                              .on_dial = on_dial};
    open_pair(&fake.flow.guest, &fake.guest_end);
    if (!event_open(&fake.flow.cancel_fd, &err))
        abort();
}

static void fake_close(void)
{
    fd_drop(&fake.flow.guest);
    fd_drop(&fake.flow.cancel_fd);
    fd_drop(&fake.guest_end);
    fd_drop(&fake.origin);
    config_drop(&fake.config);
}

void ruling_free(struct ruling *ruling)
{
    config_drop(&ruling->config);
}

struct config *flow_config(struct flow *flow)
{
    (void)flow;
    return config_hold(fake.config);
}

void flow_refuse(struct flow *flow, struct ruling *ruling, const char *format, ...)
{
    (void)flow;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(ruling->advice, sizeof(ruling->advice), format, arguments);
    va_end(arguments);
    ruling->allowed = false;
}

void flow_judge(struct flow *flow, const struct flow_request *request, struct ruling *out)
{
    uint16_t port = 0;
    const char *host = out->host.text;
    out->allowed = request->authority && !text_equal(request->method, "CONNECT") &&
                   host_parse_authority(text_slice(request->authority), &out->host, &port) &&
                   (text_equal(host, "api.test") || text_equal(host, "open.test"));
    if (!out->allowed) {
        flow_refuse(flow, out, "default deny");
        return;
    }
    const struct binding *bindings[POLICY_MAX_BINDINGS];
    const struct policy *policy = &fake.config->policy;
    text_copy(fake.wanted, sizeof(fake.wanted), host);
    out->redial = !text_equal(host, fake.dialled);
    out->masked = policy_has_credentials(policy, host);
    fake.unmasked |= !out->masked;
    out->credential_count = policy_match_credentials(policy, host, PORT_HTTPS, request->method,
                                                     request->path, bindings);
    for (size_t i = 0; i < out->credential_count; i++)
        out->credential[i] = (struct credential){bindings[i], SECRET};
}

bool flow_dial(struct flow *flow, int *origin, struct error *err)
{
    (void)flow, (void)err;
    int far = -1;
    fd_drop(&fake.origin);
    open_pair(&fake.origin, &far);
    text_copy(fake.dialled, sizeof(fake.dialled), fake.wanted);
    fake.dials++;
    fake.on_dial(far);
    *origin = fake.origin;
    return true;
}

void flow_log(struct flow *flow, const struct flow_request *request, const struct ruling *ruling)
{
    (void)flow, (void)request;
    fake.refusals += !ruling->allowed;
    text_copy(fake.last_advice, sizeof(fake.last_advice), ruling->advice);
}

void flow_abort(struct flow *flow)
{
    (void)flow;
    fake.aborted = true;
}
