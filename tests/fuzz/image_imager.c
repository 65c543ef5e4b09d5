/* The input is what an imager that was taken over sends the server: a packet for each frame. */
#include "fuzz.h"
#include "image_account.h"

#include "base/text.h"

#include <sys/socket.h>

static void check_line(void *context, const char *line)
{
    (void)context;
    if (strpbrk(line, "\r\n\x1b") || !utf8_valid(text_slice(line)))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends) < 0)
        abort();
    autoimager struct imager imager = {ends[0], check_line};
    autoclose int peer = ends[1];
    struct error err;
    for (struct reader rest = rd_start((struct slice){data, size}); rest.left;) {
        struct reader ahead = rest;
        size_t claimed = WIRE_SIZE_WIDTH + rd_be(&ahead, WIRE_SIZE_WIDTH);
        if (!imager_send(peer, rd_take(&rest, MIN_OF(claimed, rest.left)), NULL, wait_for(0), &err))
            break;
    }
    shutdown(peer, SHUT_WR);

    autoimageinfo struct image_info info = {0};
    if (imager_resolve(&imager, &(struct pull_request){"a"}, &info, wait_until_canceled(-1), &err))
        check_account(&info);
    else if (err.kind == ERR_CANCELED)
        abort();
    else
        check_line(NULL, err.text);
    return 0;
}
