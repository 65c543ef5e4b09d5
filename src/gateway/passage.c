/* A redirected connection: sorted by its first bytes, then refused, relayed or proxied. */
#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "gateway/hello.h"
#include "gateway/proxy/proxy.h"
#include "gateway/relay.h"
#include "gateway/state.h"

#include <linux/netfilter_ipv4.h>

enum {
    READ_SIZE = 16 * KIB,
    MAX_UNSORTED = 64 * KIB,
    /* How long a client may be silent before its server gets the chance to speak first. */
    SERVER_FIRST_AFTER_MS = 200,
    WEB_SERVER_FIRST_AFTER_MS = 3000,
    /* How long before it is refused: longer where a name could still get it through. */
    REFUSE_SILENT_AFTER_MS = 700,
    AWAIT_NAME_MS = 5000,
    HANDSHAKE_TIMEOUT_MS = 60000,
    REFUSED_NAME_MEMORY_MS = 5000,

    ALERT_ACCESS_DENIED = 49,
    ALERT_INTERNAL_ERROR = 80,
};

struct passage {
    struct connection *connection;
    struct flow *flow;
    struct buf first; /* from the guest */
    struct sorter sorter;
    bool ended; /* the guest has no more to send */
};

static struct wait within(const struct flow *flow, int64_t timeout_ms)
{
    return wait_within(wait_until_canceled(flow->cancel_fd), timeout_ms);
}

/* The end of the stream is ERR_CLOSED, without an errno. */
static bool read_more(int fd, struct buf *into, struct wait wait, struct error *err)
{
    uint8_t piece[READ_SIZE];
    size_t got = 0;
    if (!io_read_some(fd, piece, sizeof(piece), &got, wait, err))
        return false;
    buf_append(into, piece, got);
    return got || fail(err, ERR_CLOSED, "the connection was closed");
}

static bool is_clean_end(const struct error *err)
{
    return err->kind == ERR_CLOSED && !err->sys;
}

/* Reads until the sort is known, the guest ends or time is up. False if the connection broke. */
static bool sort_first_bytes(struct passage *passage, int64_t timeout_ms)
{
    struct wait wait = within(passage->flow, timeout_ms);
    struct buf *first = &passage->first;
    while (passage->sorter.sort == SORT_UNDECIDED && first->size < MAX_UNSORTED) {
        size_t known = first->size;
        struct error err;
        if (!read_more(passage->flow->guest, first, wait, &err))
            return (passage->ended = is_clean_end(&err)) || err.kind == ERR_TIMEOUT;
        sorter_feed(&passage->sorter, (struct slice){first->data + known, first->size - known});
    }
    return true;
}

/* Judges a connection without a name, by those that its address was given for. */
static struct judgement judge_nameless(struct connection *connection, struct route *route)
{
    struct gateway *gateway = connection->gateway;
    const struct config *config = gateway->config;
    struct target *target = &route->target;
    struct answered_name names[ANSWERS_MAX_NAMES];
    size_t count = answers_names(gateway->answers, &target->address, names);
    struct judgement verdict = config_judge(config, target);
    struct target named = *target;
    named.name_inferred = true;
    for (size_t i = 0; i < count; i++) {
        text_copy(named.name, HOST_SIZE, names[i].name);
        struct judgement other = config_judge(config, &named);
        /* Any of them may be meant, so a rule against one outweighs all that allow others. */
        bool ruled_out = !other.allowed && !other.by_default;
        if (!i || ruled_out || (other.allowed && !verdict.allowed)) {
            verdict = other;
            *target = named;
            route->known_address = names[i].still_there;
        }
        if (ruled_out)
            break;
    }
    /* Our own address is no host's, but the log can say which name it was just given for. */
    if (address_equal(&target->address, &gateway->own_address) &&
        clock_steady_ms() - gateway->refused_ms < REFUSED_NAME_MEMORY_MS) {
        text_copy(named.name, HOST_SIZE, gateway->refused_name);
        *target = named;
        struct judgement other = config_judge(config, target);
        if (!other.allowed)
            verdict = other;
    }
    return verdict;
}

/* Records the route with the verdict, so that a change of policy sees it. */
static struct judgement admit(struct connection *connection, enum carrier carrier, const char *name)
{
    HOLD(&connection->gateway->lock);
    struct route route = {.target = connection->base};
    route.target.carrier = carrier;
    text_copy(route.target.name, HOST_SIZE, name);
    struct judgement verdict = *name ? config_judge(connection->gateway->config, &route.target)
                                     : judge_nameless(connection, &route);
    route.set = verdict.allowed;
    route.by_name = verdict.by_name;
    connection->allowed = route;
    connection->flow.refused = verdict.intercept && !verdict.allowed;
    return verdict;
}

static void withdraw(struct connection *connection)
{
    HOLD(&connection->gateway->lock);
    connection_set_origin(connection, -1);
    connection->allowed.set = false;
}

static void note(struct connection *connection, bool allowed, const char *reason)
{
    connection_log(connection, &connection->allowed.target, allowed, reason);
}

static void note_failed_dial(struct connection *connection, const struct judgement *verdict,
                             const struct error *err)
{
    char reason[REASON_SIZE];
    text_format(reason, sizeof(reason), "%s, but %s", verdict->reason, err->text);
    if (err->kind != ERR_CANCELED)
        note(connection, err->kind != ERR_DENIED, err->kind == ERR_DENIED ? err->text : reason);
}

static void send_alert(const struct flow *flow, uint8_t description)
{
    const uint8_t fatal[] = {RECORD_ALERT, TLS_MAJOR_VERSION, 3, 0, 2, 2, description};
    IGNORE(write(flow->guest, fatal, sizeof(fatal)));
}

/* Sends the origin this many of the guest's first bytes. */
static bool forward(struct passage *passage, size_t size, struct wait wait, struct error *err)
{
    if (!io_write_all(passage->connection->origin, passage->first.data, size, wait, err))
        return false;
    passage->flow->forwarded += size;
    buf_consume(&passage->first, size);
    return true;
}

/* Passes the origin's bytes on until its hello is whole. */
static bool await_server_hello(struct passage *passage, bool *retry, struct wait wait,
                               struct error *err)
{
    autobuf struct buf reply = {0};
    enum hello_state state = HELLO_PARTIAL;
    /* After anything but a hello, the origin is heard out, but is sent nothing more. */
    while (state != HELLO_WHOLE) {
        if (state == HELLO_MALFORMED)
            buf_clear(&reply);
        size_t known = reply.size;
        if (!read_more(passage->connection->origin, &reply, wait, err) ||
            !io_write_all(passage->flow->guest, reply.data + known, reply.size - known, wait, err))
            return false;
        passage->flow->forwarded += reply.size - known;
        if (state == HELLO_PARTIAL)
            state = hello_parse_server(buf_slice(&reply), retry);
    }
    return true;
}

/* Early data and the like may come before it, and are passed on. */
static bool await_second_hello(struct passage *passage, struct client_hello *hello,
                               struct wait wait, struct error *err)
{
    struct buf *bytes = &passage->first;
    for (;;) {
        bool more = false;
        size_t others = hello_other_records(buf_slice(bytes), &more);
        if (!forward(passage, others, wait, err))
            return false;
        if (!more && hello_parse_client(buf_slice(bytes), hello) != HELLO_PARTIAL)
            return text_equal(hello->name, passage->flow->host.text) ||
                   fail(err, ERR_DENIED, "the second ClientHello has another server name");
        if (!read_more(passage->flow->guest, bytes, wait, err))
            return false;
    }
}

/* What follows a ClientHello is held back until the origin has said that it wants no other. */
static bool pass_hellos(struct passage *passage, struct client_hello *hello, struct error *err)
{
    struct wait wait = within(passage->flow, HANDSHAKE_TIMEOUT_MS);
    for (bool retry = true; retry;)
        if (!forward(passage, hello->size, wait, err) ||
            !await_server_hello(passage, &retry, wait, err) ||
            (retry && !await_second_hello(passage, hello, wait, err)))
            return false;
    return true;
}

static void pass_tls(struct passage *passage, struct client_hello *hello,
                     const struct judgement *verdict)
{
    struct flow *flow = passage->flow;
    struct relay relay = {
        .guest = flow->guest, .cancel_fd = flow->cancel_fd, .forwarded = &flow->forwarded};
    struct error err;
    if (!flow_dial(flow, &relay.origin, &err)) {
        note_failed_dial(passage->connection, verdict, &err);
        send_alert(flow, err.kind == ERR_DENIED ? ALERT_ACCESS_DENIED : ALERT_INTERNAL_ERROR);
        return;
    }
    note(passage->connection, true, verdict->reason);
    if (!hello->name[0] || pass_hellos(passage, hello, &err)) {
        relay.unsent = buf_slice(&passage->first);
        if (relay_sockets(&relay) != RELAY_CLOSED)
            flow_abort(flow);
    } else if (err.kind == ERR_DENIED) {
        note(passage->connection, false, err.text);
        send_alert(flow, ALERT_ACCESS_DENIED);
    } else if (!is_clean_end(&err)) {
        flow_abort(flow);
    }
}

static void serve_tls(struct passage *passage)
{
    struct flow *flow = passage->flow;
    struct wait wait = within(flow, HANDSHAKE_TIMEOUT_MS);
    struct client_hello hello;
    struct error err;
    /* A malformed hello has no name, so it passes only where names do not matter. */
    while (hello_parse_client(buf_slice(&passage->first), &hello) == HELLO_PARTIAL)
        if (!read_more(flow->guest, &passage->first, wait, &err))
            return;
    flow->carrier = CARRIER_TLS;
    if (hello.name[0])
        IGNORE(host_parse(text_slice(hello.name), &flow->host));
    struct judgement verdict = admit(passage->connection, CARRIER_TLS, hello.name);
    if (verdict.intercept && (verdict.allowed || hello.name[0])) {
        proxy_intercept(flow, buf_slice(&passage->first));
        if (!verdict.allowed && !passage->connection->logged_request)
            note(passage->connection, false, verdict.reason);
    } else if (verdict.allowed) {
        pass_tls(passage, &hello, &verdict);
    } else {
        note(passage->connection, false, verdict.reason);
        send_alert(flow, ALERT_ACCESS_DENIED);
    }
}

/* Whether the client may yet turn out to speak TLS or HTTP. */
static bool may_change(const struct passage *passage)
{
    return passage->sorter.sort == SORT_UNDECIDED && !passage->ended &&
           passage->first.size < MAX_UNSORTED;
}

static int64_t patience_ms(const struct connection *connection)
{
    autoconfig struct config *config = gateway_config(connection->gateway);
    uint16_t port = connection->flow.port;
    if (is_web_port(port))
        return HANDSHAKE_TIMEOUT_MS;
    bool hopeful = connection->base.has_address && policy_names_port(&config->policy, port);
    return hopeful ? AWAIT_NAME_MS : REFUSE_SILENT_AFTER_MS;
}

/* Waits for either side to speak. False if the guest does, in TLS or HTTP, or breaks off. */
static bool stays_opaque(struct passage *passage, int origin)
{
    struct pollfd fds[] = {{passage->flow->guest, POLLIN}, {origin, POLLIN}};
    struct error ignored;
    if (passage->first.size || passage->ended)
        return true;
    return wait_any(fds, COUNT_OF(fds), wait_until_canceled(passage->flow->cancel_fd), &ignored) &&
           sort_first_bytes(passage, 0) && !sort_has_names(passage->sorter.sort);
}

/* Returns early if the client turns out to speak TLS or HTTP; then the result is true. */
static bool serve_opaque(struct passage *passage)
{
    struct connection *connection = passage->connection;
    struct flow *flow = passage->flow;
    struct judgement verdict = admit(connection, CARRIER_OPAQUE, "");
    struct relay relay = {.guest = flow->guest,
                          .cancel_fd = flow->cancel_fd,
                          .forwarded = &flow->forwarded,
                          .sorter = &passage->sorter,
                          .seen = &passage->first,
                          .max_seen = MAX_UNSORTED};
    struct error err = {0};
    if (verdict.allowed && flow_dial(flow, &relay.origin, &err)) {
        if (!stays_opaque(passage, relay.origin))
            return sort_has_names(passage->sorter.sort);
        note(connection, true, verdict.reason);
        /* The relay is past these bytes before it adds any. */
        relay.unsent = buf_slice(&passage->first);
        enum relay_end end = relay_sockets(&relay);
        if (end == RELAY_NAMED && passage->first.size < MAX_UNSORTED)
            return true;
        if (end == RELAY_NAMED)
            note(connection, false, "the request line is too long");
        if (end != RELAY_CLOSED)
            flow_abort(flow);
        return false;
    }
    if (may_change(passage) &&
        sort_first_bytes(passage, verdict.allowed ? 0 : patience_ms(connection)) &&
        sort_has_names(passage->sorter.sort))
        return true;
    if (verdict.allowed)
        note_failed_dial(connection, &verdict, &err);
    else
        note(connection, false, verdict.reason);
    flow_abort(flow);
    return false;
}

/* Without a redirect, as when the guest calls the gateway's own port, it is the socket's own. */
static bool find_destination(struct connection *connection)
{
    struct gateway *gateway = connection->gateway;
    struct flow *flow = &connection->flow;
    struct target *base = &connection->base;
    struct sockaddr_storage address = {0};
    socklen_t size = sizeof(address);
    if ((getsockopt(flow->guest, SOL_IP, SO_ORIGINAL_DST, &address, &size) < 0 &&
         getsockname(flow->guest, (struct sockaddr *)&address, &size) < 0) ||
        !address_from_socket((struct sockaddr *)&address, &base->address, &base->port))
        return false;
    base->has_address = !address_equal(&base->address, &gateway->own_address) &&
                        !answers_is_stand_in(gateway->answers, &base->address);
    flow->port = base->port;
    flow->host = (struct host){.is_address = true, .address = base->address};
    address_format(flow->host.text, &base->address);
    return true;
}

static void serve(struct passage *passage)
{
    struct flow *flow = passage->flow;
    bool web = is_web_port(flow->port);
    if (!sort_first_bytes(passage, web ? WEB_SERVER_FIRST_AFTER_MS : SERVER_FIRST_AFTER_MS) ||
        (web && passage->ended && !passage->first.size))
        return;
    if (!sort_has_names(passage->sorter.sort)) {
        if (!serve_opaque(passage))
            return;
        withdraw(passage->connection);
    }
    if (passage->sorter.sort == SORT_TLS) {
        serve_tls(passage);
    } else {
        flow->carrier = CARRIER_HTTP;
        proxy_plain(flow, buf_slice(&passage->first));
    }
}

void passage_serve(struct connection *connection)
{
    struct passage passage = {connection, &connection->flow};
    if (find_destination(connection))
        serve(&passage);
    buf_free(&passage.first);
}
