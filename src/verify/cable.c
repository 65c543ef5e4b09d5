#include "verify/cable.h"

#include "base/reader.h"

#include <linux/virtio_net.h>
#include <netinet/ether.h>
#include <netinet/ip.h>
#include <string.h>

enum {
    FRAME_MAX_SIZE = 128 * KIB /* a sender may leave segmentation to us */
};

/* False if the frame is for someone else on the link. */
static bool find_place(struct slice frame, enum place *out)
{
    struct ether_addr lab;
    ether_aton_r(LAB_MAC, &lab);
    struct reader reader = rd_start(frame);
    rd_take(&reader, sizeof(struct virtio_net_hdr));
    struct slice receiver = rd_take(&reader, ETH_ALEN);
    rd_take(&reader, ETH_ALEN);
    uint64_t type = rd_be(&reader, 2);
    if (!receiver.data || reader.bad || memcmp(receiver.data, &lab, ETH_ALEN) != 0)
        return false;
    rd_take(&reader, offsetof(struct iphdr, daddr));
    struct in_addr destination = {htonl((uint32_t)rd_be(&reader, 4))};
    *out = type == ETHERTYPE_IP ? place_of(destination) : AT_BLOCKED;
    return true;
}

static void carry_in(struct cable *cable, struct slice frame)
{
    enum place place = AT_BLOCKED;
    if (cable->far < 0) {
        recorder_add(cable->recorder, AT_GUEST_LINK, frame);
    } else if (find_place(frame, &place)) {
        cable->strays += place == AT_BLOCKED || place == AT_PRIVATE;
        recorder_add(cable->recorder, place, frame);
        IGNORE(write(cable->far, frame.data, frame.size));
    }
}

static void *carry(void *argument)
{
    struct cable *cable = argument;
    autofree uint8_t *frame = must_alloc(FRAME_MAX_SIZE);
    struct pollfd ends[] = {{cable->near, POLLIN}, {cable->far, POLLIN}};
    struct error err;
    for (bool more = true; more;) {
        more = wait_any(ends, COUNT_OF(ends), wait_until_canceled(cable->stop_fd), &err);
        ssize_t size = 0;
        while ((size = read(cable->near, frame, FRAME_MAX_SIZE)) > 0)
            carry_in(cable, (struct slice){frame, (size_t)size});
        while (cable->far >= 0 && (size = read(cable->far, frame, FRAME_MAX_SIZE)) > 0)
            IGNORE(write(cable->near, frame, (size_t)size));
    }
    if (err.kind != ERR_CANCELED)
        recorder_spoil(cable->recorder, "a cable failed");
    return NULL;
}

bool cable_start(struct cable *cable, struct error *err)
{
    if (!event_open(&cable->stop_fd, err))
        return false;
    cable->running = !(errno = pthread_create(&cable->thread, NULL, carry, cable));
    if (!cable->running)
        fd_drop(&cable->stop_fd);
    return cable->running || fail_errno(err, "start a thread");
}

void cable_stop(struct cable *cable)
{
    if (!cable->running)
        return;
    event_raise(cable->stop_fd);
    pthread_join(cable->thread, NULL);
    fd_drop(&cable->stop_fd);
    cable->running = false;
}
