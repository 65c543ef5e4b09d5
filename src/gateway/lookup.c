/* The guest's resolver, over UDP and TCP. */
#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "gateway/dns.h"
#include "gateway/gateway.h"
#include "gateway/state.h"
#include "gateway/thread.h"

enum {
    LOOKUP_TIMEOUT_MS = 15000,
    STREAM_IDLE_MS = 30000,
    SAME_LOOKUP_MS = 1000,
    LENGTH_WIDTH = 2,
};

struct lookup {
    struct gateway *gateway;
    struct dns_query query;
    struct judgement verdict;
    enum dns_code code;
    struct resolution answer;

    int socket; /* of a datagram, with its sender */
    struct sockaddr_storage sender;
    socklen_t sender_size;
};

bool lookup_name(struct gateway *gateway, const char *name, struct resolution *out,
                 struct wait wait, struct error *err)
{
    if (answers_cached(gateway->answers, name, out))
        return true;
    autoconfig struct config *config = gateway_config(gateway);
    if (!dialler_resolve(config->dialler, name, out, wait, err))
        return false;
    out->ttl_s = MIN_OF(out->ttl_s, ANSWERS_MAX_TTL_S);
    answers_add(gateway->answers, name, out);
    return true;
}

static void note(const struct lookup *lookup, bool allowed, const char *reason)
{
    char address[ADDRESS_TEXT_SIZE] = "";
    if (allowed && lookup->answer.count)
        address_format(address, &lookup->answer.address[0]);
    decisions_write(lookup->gateway->log, &(struct decision){.allowed = allowed,
                                                             .protocol = PROTOCOL_DNS,
                                                             .host = lookup->query.name,
                                                             .address = address,
                                                             .reason = reason});
}

/* The answer leads to us, so that the connection which follows can be told why it is refused. */
static void refuse(struct lookup *lookup, const char *reason)
{
    struct gateway *gateway = lookup->gateway;
    HOLD(&gateway->lock);
    int64_t now = clock_steady_ms();
    if (lookup->query.wants_ipv4) {
        lookup->answer = (struct resolution){.address = {gateway->own_address}, .count = 1};
        text_copy(gateway->refused_name, HOST_SIZE, lookup->query.name);
        gateway->refused_ms = now;
    } else if (now - gateway->refused_ms < SAME_LOOKUP_MS &&
               text_equal(gateway->refused_name, lookup->query.name)) {
        return; /* most clients ask for IPv6 as well: one entry will do */
    }
    note(lookup, false, reason);
}

/* Answers if that needs no resolver. */
static bool settle(struct lookup *lookup)
{
    const struct dns_query *query = &lookup->query;
    lookup->code = query->problem;
    if (query->problem != DNS_OK) {
        note(lookup, false,
             query->problem == DNS_NO_SUCH_NAME ? "not a host name" : "not a plain query");
        return true;
    }
    autoconfig struct config *config = gateway_config(lookup->gateway);
    lookup->verdict = bounds_judge_name(&config->bounds, &config->policy, query->name);
    if (!lookup->verdict.allowed)
        refuse(lookup, lookup->verdict.reason);
    return !lookup->verdict.allowed || !query->wants_ipv4;
}

static void give_up(struct lookup *lookup, const struct error *err)
{
    char reason[REASON_SIZE];
    text_format(reason, sizeof(reason), "%s, but %s", lookup->verdict.reason, err->text);
    lookup->code = err->kind == ERR_NOT_FOUND ? DNS_NO_SUCH_NAME : DNS_FAILED;
    lookup->answer.count = 0;
    note(lookup, true, reason);
}

static void resolve(struct lookup *lookup)
{
    struct gateway *gateway = lookup->gateway;
    struct resolution *answer = &lookup->answer;
    const char *name = lookup->query.name;
    struct error err;
    if (lookup_name(gateway, name, answer, wait_for(LOOKUP_TIMEOUT_MS), &err)) {
        note(lookup, true, lookup->verdict.reason);
        if (!answer->count || !address_ipv4(&answer->address[0]))
            *answer = (struct resolution){
                {answers_add_stand_in(gateway->answers, name)}, 1, ANSWERS_MAX_TTL_S};
    } else if (err.kind == ERR_DENIED) {
        refuse(lookup, err.text);
    } else {
        give_up(lookup, &err);
    }
}

static void send_datagram(const struct lookup *lookup)
{
    autobuf struct buf reply = {0};
    dns_put_reply(&reply, &lookup->query, lookup->code, &lookup->answer);
    sendto(lookup->socket, reply.data, reply.size, 0, (const struct sockaddr *)&lookup->sender,
           lookup->sender_size);
}

static void resolve_datagram(void *argument)
{
    autofree struct lookup *lookup = argument;
    resolve(lookup);
    lookup->gateway->lookups--;
    send_datagram(lookup);
}

void lookup_serve_datagram(struct gateway *gateway, int socket)
{
    autofree struct lookup *lookup = must_alloc(sizeof(*lookup));
    *lookup = (struct lookup){gateway, .socket = socket, .sender_size = sizeof(lookup->sender)};
    uint8_t message[DNS_MAX_QUERY];
    ssize_t size = recvfrom(socket, message, sizeof(message), 0, (struct sockaddr *)&lookup->sender,
                            &lookup->sender_size);
    if (size < 0 || !dns_parse_query((struct slice){message, (size_t)size}, &lookup->query))
        return;
    if (!settle(lookup)) {
        struct error err;
        if ((++gateway->lookups <= GATEWAY_MAX_LOOKUPS ||
             fail(&err, ERR_LIMIT, "%d lookups are under way", GATEWAY_MAX_LOOKUPS)) &&
            thread_start(resolve_datagram, lookup, &err)) {
            lookup = NULL;
            return;
        }
        gateway->lookups--;
        give_up(lookup, &err);
    }
    send_datagram(lookup);
}

static bool serve_message(struct gateway *gateway, int guest, struct error *err)
{
    struct wait wait = wait_for(STREAM_IDLE_MS);
    uint8_t length[LENGTH_WIDTH], message[DNS_MAX_QUERY];
    if (!io_read_all(guest, length, sizeof(length), wait, err))
        return false;
    size_t size = (size_t)length[0] << 8 | length[1];
    struct lookup lookup = {gateway};
    if (size > sizeof(message) || !io_read_all(guest, message, size, wait, err) ||
        !dns_parse_query((struct slice){message, size}, &lookup.query))
        return false;
    if (!settle(&lookup))
        resolve(&lookup);

    autobuf struct buf reply = {0};
    autobuf struct buf framed = {0};
    dns_put_reply(&reply, &lookup.query, lookup.code, &lookup.answer);
    buf_append_be(&framed, reply.size, LENGTH_WIDTH);
    buf_append(&framed, reply.data, reply.size);
    return io_write_all(guest, framed.data, framed.size, wait_for(STREAM_IDLE_MS), err);
}

void lookup_serve_stream(struct connection *connection)
{
    struct error ignored;
    while (serve_message(connection->gateway, connection->flow.guest, &ignored))
        continue;
}
