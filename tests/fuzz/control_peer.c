/* What another member sends: as a request, as each kind of answer, and as a relay's frames. */
#include "fuzz.h"

#include "control/cluster/peer_messages.h"
#include "control/cluster/peer_relay.h"

#include <sys/socket.h>

enum {
    INPUT_MAX_SIZE = 16 * KIB,
    WAIT_MS = 5 * 1000,
};

static void check_request(const struct wire_message *message)
{
    struct peer_request request, again;
    struct wire_message written;
    autobuf struct buf first = {0};
    autobuf struct buf second = {0};
    size_t used = 0;
    struct error err;
    if (!peer_get_request(message, &request, &err))
        return;
    peer_put_request(&first, &request);
    if (strchr(request.machine_id, '/') || strchr(request.spec.rootfs, '/') ||
        !wire_parse(buf_slice(&first), &written, &used, &err) ||
        !peer_get_request(&written, &again, &err))
        abort();
    peer_put_request(&second, &again);
    if (first.size != second.size || memcmp(first.data, second.data, first.size) != 0)
        abort();
}

static void check_answers(const struct wire_message *message)
{
    static struct template_usage usage;
    struct refusal why = {0};
    struct machine_stats stats;
    char runtime[WORD_SIZE];
    peer_get_stats(message, &stats);
    if (stats.memory_max > INT64_MAX ||
        (!peer_expect_ok(message, &why) && !utf8_valid(text_slice(why.reason))) ||
        (peer_get_template(message, runtime, &usage, &why.error) &&
         (usage.base_count > BASES_MAX || !utf8_valid(text_slice(runtime)))))
        abort();
}

static void check_relay(struct slice input)
{
    int remote[2], local[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, remote) < 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, local) < 0 ||
        write(remote[1], input.data, input.size) != (ssize_t)input.size ||
        shutdown(remote[1], SHUT_WR) < 0)
        abort();
    struct peer_channel channel = {.fd = remote[0]};
    struct peer_relay relay = {.channel = &channel, .fd = local[0]};
    struct error err;
    if ((!peer_relay_run(&relay, wait_for(WAIT_MS), &err) && err.kind == ERR_TIMEOUT) ||
        relay.in_flight || relay.pending.size + relay.owed > input.size)
        abort();
    peer_relay_free(&relay);
    peer_channel_free(&channel);
    for (size_t i = 0; i < 2; i++) {
        close(remote[i]);
        close(local[i]);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct slice input = {data, MIN_OF(size, (size_t)INPUT_MAX_SIZE)};
    struct wire_message message;
    struct error err;
    size_t used = 0;
    if (wire_parse(input, &message, &used, &err) && used) {
        check_request(&message);
        check_answers(&message);
    }
    check_relay(input);
    return 0;
}
