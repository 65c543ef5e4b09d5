/*
 * Runs the proxy on one thread, against a script. Whenever the proxy would wait, the next step is
 * played: "@@" and a letter, then bytes. After g the guest sends them and after o the origin;
 * after G or O that side then stops sending. The bytes before the first step were already read.
 */
#pragma once

#include "fuzz.h"

#include "../unit/fake_flow.h"
#include "gateway/proxy/proxy.h"

#include <ctype.h>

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
    if (secret && !fake.unmasked && (!frames || secret < frames))
        abort();
    buf_free(&script.guest_heard);
    fake_close();
}
