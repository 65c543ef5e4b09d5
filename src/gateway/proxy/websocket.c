#include "gateway/proxy/websocket.h"

#include "gateway/proxy/frames.h"

enum {
    /* For the origin to finish, once the guest has. */
    HALF_CLOSED_MS = 60 * 1000
};

static bool carry(struct proxy *proxy, struct frames *frames, bool masked, bool *moved)
{
    struct peer *from = frames->from_client ? &proxy->guest : &proxy->origin;
    struct peer *to = frames->from_client ? &proxy->origin : &proxy->guest;
    *moved |= peer_receive(from);
    if (from->unread.size && peer_has_room(to)) {
        struct error err = {0};
        const struct mask *mask = masked ? proxy_mask(proxy) : NULL;
        if (!frames_relay(frames, mask, from->unread, &to->outbox, &err)) {
            proxy_log_refusal(proxy, err.text);
            return false;
        }
        from->unread.size = 0;
        *moved = true;
    }
    *moved |= peer_send(to);
    return true;
}

enum ending websocket_serve(struct proxy *proxy, bool masked)
{
    struct peer *guest = &proxy->guest, *origin = &proxy->origin;
    autoframes struct frames up = {.from_client = true}, down = {0};
    struct error err = {0};
    for (;;) {
        bool moved = false;
        if (!carry(proxy, &up, false, &moved) || !carry(proxy, &down, masked, &moved) ||
            guest->deaf || (peer_exhausted(guest) && guest->ending == ENDING_BROKEN))
            return ENDING_BROKEN;
        if (peer_exhausted(origin))
            return origin->ending;
        if (peer_exhausted(guest))
            moved |= peer_finish(origin);
        struct wait wait =
            origin->finished ? wait_within(proxy->wait, HALF_CLOSED_MS) : proxy->wait;
        if (!moved && !peers_wait(guest, origin, wait, &err))
            return ENDING_BROKEN;
    }
}
