#include "gateway/dialler/resolver.h"

#include "base/text.h"

#include <sys/select.h> /* ares.h needs it first */

#include <ares.h>

enum {
    FIRST_TRY_MS = 1500,
    TRIES = 3,
    TICK_MS = 250,
};

struct question {
    bool answered;
    int status;
    struct resolved *out;
};

static void take_answer(void *context, int status, int timeouts, struct ares_addrinfo *answer)
{
    (void)timeouts;
    struct question *question = context;
    struct resolved *out = question->out;
    *question = (struct question){true, status, out};
    *out = (struct resolved){.ttl_s = UINT32_MAX};
    if (!answer)
        return;
    for (const struct ares_addrinfo_cname *alias = answer->cnames; alias; alias = alias->next)
        out->ttl_s = MIN_OF(out->ttl_s, (uint32_t)MAX_OF(alias->ttl, 0));
    for (const struct ares_addrinfo_node *node = answer->nodes;
         node && out->count < RESOLVER_MAX_ADDRESSES; node = node->ai_next) {
        out->count += address_from_socket(node->ai_addr, &out->address[out->count], NULL);
        out->ttl_s = MIN_OF(out->ttl_s, (uint32_t)MAX_OF(node->ai_ttl, 0));
    }
    ares_freeaddrinfo(answer);
}

/* The sockets that c-ares wants watched. Any beyond these are left to time out. */
static void watch_socket(void *context, ares_socket_t socket, int readable, int writable)
{
    struct pollfd *fds = context, *place = NULL;
    for (size_t i = 0; i < WAIT_MAX_FDS; i++)
        if (fds[i].fd == socket || (!place && fds[i].fd < 0))
            place = &fds[i];
    short events = (short)((readable ? POLLIN : 0) | (writable ? POLLOUT : 0));
    if (place)
        *place = (struct pollfd){events ? socket : -1, events};
}

static int use_resolvers(ares_channel channel, const struct dialler_options *options)
{
    autobuf struct buf list = {0};
    for (size_t i = 0; i < options->resolver_count; i++) {
        const struct address *address = &options->resolver[i].address;
        char text[ADDRESS_TEXT_SIZE];
        address_format(text, address);
        buf_printf(&list, address_ipv4(address) ? "%s%s:%u" : "%s[%s]:%u", i ? "," : "", text,
                   options->resolver[i].port);
    }
    return list.size ? ares_set_servers_ports_csv(channel, buf_text(&list)) : ARES_SUCCESS;
}

static bool await_answer(ares_channel channel, const struct pollfd watched[WAIT_MAX_FDS],
                         const struct question *question, struct wait wait, struct error *err)
{
    while (!question->answered) {
        struct pollfd fds[WAIT_MAX_FDS];
        memcpy(fds, watched, sizeof(fds));
        struct wait tick = wait_within(wait, TICK_MS);
        if (!wait_any(fds, WAIT_MAX_FDS, tick, err) &&
            (err->kind != ERR_TIMEOUT || tick.deadline_ms == wait.deadline_ms))
            return false;
        for (size_t i = 0; i < WAIT_MAX_FDS; i++)
            if (fds[i].revents)
                ares_process_fd(channel, fds[i].revents & ~POLLOUT ? fds[i].fd : ARES_SOCKET_BAD,
                                fds[i].revents & POLLOUT ? fds[i].fd : ARES_SOCKET_BAD);
        ares_process_fd(channel, ARES_SOCKET_BAD, ARES_SOCKET_BAD);
    }
    return true;
}

/* A channel per lookup: each has its own source port, and sees the host's files as they are now. */
static bool ask(const struct dialler_options *options, const char *name, int family,
                struct question *question, struct wait wait, struct error *err)
{
    struct pollfd watched[WAIT_MAX_FDS];
    for (size_t i = 0; i < WAIT_MAX_FDS; i++)
        watched[i] = (struct pollfd){.fd = -1};
    struct ares_options settings = {
        .flags = ARES_FLAG_NOSEARCH | ARES_FLAG_NOALIASES,
        .timeout = FIRST_TRY_MS,
        .tries = TRIES,
        .lookups = options->resolver_count ? "b" : "fb",
        .sock_state_cb = watch_socket,
        .sock_state_cb_data = watched,
    };
    ares_channel channel = NULL;
    int status =
        ares_init_options(&channel, &settings,
                          ARES_OPT_FLAGS | ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_LOOKUPS |
                              ARES_OPT_DOMAINS | ARES_OPT_SOCK_STATE_CB);
    if (status != ARES_SUCCESS)
        return fail(err, ERR_SYSTEM, "%s", ares_strerror(status));
    question->status = use_resolvers(channel, options);
    question->answered = question->status != ARES_SUCCESS;
    struct ares_addrinfo_hints hints = {.ai_flags = ARES_AI_NOSORT, .ai_family = family};
    if (!question->answered)
        ares_getaddrinfo(channel, name, NULL, &hints, take_answer, question);
    bool answered = await_answer(channel, watched, question, wait, err);
    ares_destroy(channel);
    return answered;
}

bool resolver_lookup(const struct dialler_options *options, const char *name, struct resolved *out,
                     struct wait wait, struct error *err)
{
    struct question question = {.out = out};
    out->count = 0;
    if (!ask(options, name, AF_INET, &question, wait, err) ||
        (!out->count && (question.status == ARES_ENODATA || question.status == ARES_SUCCESS) &&
         !ask(options, name, AF_INET6, &question, wait, err)))
        return fail_wrap(err, "resolve %s", name);
    if (out->count)
        return true;
    int status = question.status;
    if (status == ARES_SUCCESS || status == ARES_ENODATA || status == ARES_ENOTFOUND)
        return fail(err, ERR_NOT_FOUND, "%s has no address", name);
    return fail(err, ERR_SYSTEM, "resolve %s: %s", name, ares_strerror(status));
}
