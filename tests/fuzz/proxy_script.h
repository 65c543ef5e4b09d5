/*
 * Runs the proxy on one thread, against a script. Whenever the proxy would wait, the next step is
 * played: "@@" and a letter, then bytes. After g the guest sends them and after o the origin;
 * after G or O that side then stops sending. The bytes before the first step were already read.
 */
#pragma once

#include "base/reader.h"
#include "fuzz.h"

#include "../unit/fake_flow.h"
#include "gateway/proxy/proxy.h"

#include <ctype.h>
#include <nghttp2/nghttp2.h>

#define STEP_MARK "@@"

enum {
    /* Past this the flow is cut, or one compression bomb could take minutes. */
    MAX_HEARD_SIZE = 1 * MIB
};

static struct {
    struct slice rest;
    bool playing;
    int origin_end;
    struct buf guest_heard, origin_heard;
    void (*check_origin)(struct slice heard); /* at the end of each connection */
} script;

static void listen_to(int fd, struct buf *heard)
{
    for (ssize_t got = 0; (got = read(fd, buf_reserve(heard, 16 * KIB), 16 * KIB)) > 0;)
        buf_commit(heard, (size_t)got);
}

static void change_origin(int origin_end)
{
    listen_to(script.origin_end, &script.origin_heard);
    if (script.check_origin)
        script.check_origin(buf_slice(&script.origin_heard));
    buf_free(&script.origin_heard);
    fd_drop(&script.origin_end);
    script.origin_end = origin_end;
}

static const uint8_t *find_text(struct slice bytes, const char *text)
{
    return bytes.size ? memmem(bytes.data, bytes.size, text, strlen(text)) : NULL;
}

static struct slice next_step(void)
{
    const uint8_t *mark = find_text(script.rest, STEP_MARK);
    struct slice step = {script.rest.data,
                         mark ? (size_t)(mark - script.rest.data) : script.rest.size};
    size_t used = step.size + (mark ? strlen(STEP_MARK) : 0);
    script.rest = (struct slice){script.rest.data + used, script.rest.size - used};
    return step;
}

static void play_step(void)
{
    listen_to(fake.guest_end, &script.guest_heard);
    listen_to(script.origin_end, &script.origin_heard);
    if (!script.rest.size || script.guest_heard.size > MAX_HEARD_SIZE) {
        event_raise(fake.flow.cancel_fd);
        return;
    }
    struct slice step = next_step();
    if (!step.size)
        return;
    int fd = tolower(step.data[0]) == 'g' ? fake.guest_end : script.origin_end;
    send(fd, step.data + 1, step.size - 1, MSG_NOSIGNAL);
    if (isupper(step.data[0]))
        shutdown(fd, SHUT_WR);
}

/* In place of the C library's. */
int poll(struct pollfd *fds, nfds_t nfds, int timeout)
{
    int ready = 0;
    while (!(ready = ppoll(fds, nfds, &(struct timespec){0}, NULL)) && timeout && script.playing)
        play_step();
    return ready;
}

/* What a fortified build calls instead. */
int __poll_chk(struct pollfd *fds, nfds_t nfds, int timeout, size_t size);
int __poll_chk(struct pollfd *fds, nfds_t nfds, int timeout, size_t size)
{
    (void)size;
    return poll(fds, nfds, timeout);
}

static bool holds_secret(const uint8_t *data, size_t size)
{
    return find_text((struct slice){data, size}, SECRET) != NULL;
}

static bool headers_hold_secret(nghttp2_hd_inflater *inflater, struct slice block, bool last)
{
    for (;;) {
        nghttp2_nv field;
        int found = 0;
        ssize_t used =
            nghttp2_hd_inflate_hd2(inflater, &field, &found, block.data, block.size, last);
        if (used < 0)
            abort();
        block = (struct slice){block.data + used, block.size - (size_t)used};
        if (found & NGHTTP2_HD_INFLATE_EMIT &&
            (holds_secret(field.name, field.namelen) || holds_secret(field.value, field.valuelen)))
            return true;
        if (found & NGHTTP2_HD_INFLATE_FINAL)
            return nghttp2_hd_inflate_end_headers(inflater) != 0;
        if (!(found & NGHTTP2_HD_INFLATE_EMIT) && !block.size)
            return false;
    }
}

/* Headers are read as a client reads them: the Huffman code of other text can spell the secret. */
static bool http2_holds_secret(struct slice heard)
{
    nghttp2_hd_inflater *inflater = NULL;
    if (nghttp2_hd_inflate_new(&inflater))
        abort();
    bool found = false;
    for (struct reader frames = rd_start(heard); !found;) {
        uint64_t size = rd_be(&frames, 3);
        uint64_t type = rd_be(&frames, 1);
        uint64_t flags = rd_be(&frames, 1);
        rd_take(&frames, 4);
        struct slice payload = rd_take(&frames, size);
        if (frames.bad)
            break;
        found = type == NGHTTP2_HEADERS || type == NGHTTP2_CONTINUATION
                    ? headers_hold_secret(inflater, payload, flags & NGHTTP2_FLAG_END_HEADERS)
                    : holds_secret(payload.data, payload.size);
    }
    nghttp2_hd_inflate_del(inflater);
    return found;
}

/* The guest must never hear the secret, unless the script made a host without secrets say it. */
static void play_script(struct slice text)
{
    fake_open(change_origin);
    script.rest = text;
    script.origin_end = -1;
    script.playing = true;
    proxy_plain(&fake.flow, next_step());
    script.playing = false;
    listen_to(fake.guest_end, &script.guest_heard);
    change_origin(-1);
    struct slice heard = buf_slice(&script.guest_heard);
    /* A frame's length could pass for the secret's first letter. Frames have their own fuzzer. */
    const uint8_t *secret = find_text(heard, SECRET), *frames = find_text(heard, "Upgrade\r\n\r\n");
    bool http2 = heard.size && !heard.data[0];
    if (!fake.unmasked &&
        (http2 ? http2_holds_secret(heard) : secret && (!frames || secret < frames)))
        abort();
    buf_free(&script.guest_heard);
    fake_close();
}
