#include "node/gateways.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/trace.h"
#include "gateway/bounds.h"
#include "gateway/decisions.h"
#include "node/jail/egress.h"
#include "node/layout.h"

#include <sys/epoll.h>

enum {
    CONFIGURE_TIMEOUT_MS = 30000,
    COUNT_TIMEOUT_MS = 2000,
    /* Long enough for a jail that took its gateway down with it to be forgotten first. */
    BACK_OFF_MIN_MS = 100,
    BACK_OFF_MAX_MS = 10000,
    /* A gateway that lasted this long starts the back-off afresh. */
    STABLE_AFTER_MS = 30000,
    /* Intermediates age by the wall clock, which also runs while the host sleeps. */
    RENEWAL_CHECK_MS = 60 * 1000,
    RENEW_AFTER_MS = AUTHORITY_RENEW_AFTER_DAYS * 24 * 60 * 60 * 1000,
    DECISIONS_POLL_MS = 100,
};

/* One VM's place for a gateway, which outlasts the processes that fill it. */
struct post {
    char id[ID_SIZE];
    uint64_t serial; /* names it in the epoll set; never 0 */
    struct post *next;
    bool busy;      /* a thread has taken it; others wait */
    int64_t due_ms; /* when the keeper must look at it */
    int64_t back_off_ms, troubled_at_ms;
    uint64_t denials; /* of its decision log, as last read */

    /* These belong to the thread that has taken it. */
    int process, channel;
    struct ranges ranges; /* of `channel` */
    json_t *document;     /* NULL until the controller gives one */
    json_t *authority;    /* an intermediate, or NULL */
    int64_t issued_at_ms; /* of `authority`, on the wall clock */
};

static struct post *find(struct gateways *gateways, const char *machine_id)
{
    struct post *post = gateways->first;
    while (post && !text_equal(post->id, machine_id))
        post = post->next;
    return post;
}

/* NULL if the machine has no VM. */
static struct post *take(struct gateways *gateways, const char *machine_id)
{
    HOLD(&gateways->lock);
    struct post *post = NULL;
    while ((post = find(gateways, machine_id)) && post->busy)
        pthread_cond_wait(&gateways->changed, &gateways->lock);
    if (post)
        post->busy = true;
    return post;
}

static uint64_t read_denials(const char *machine_id)
{
    autoclose int log = open(machine_path(machine_id, DECISIONS_FILE).text, O_RDONLY | O_CLOEXEC);
    return log < 0 ? 0 : decisions_denials(log);
}

/* With the lock held. */
static void collect_denials(struct gateways *gateways, struct post *post)
{
    uint64_t denials = read_denials(post->id);
    if (denials <= post->denials)
        return;
    gateways->denials += denials - post->denials;
    post->denials = denials;
}

uint64_t gateways_count_denials(struct gateways *gateways)
{
    HOLD(&gateways->lock);
    for (struct post *post = gateways->first; post; post = post->next)
        collect_denials(gateways, post);
    return gateways->denials;
}

static struct post *take_new(struct gateways *gateways, const char *machine_id)
{
    struct post *post = must_alloc(sizeof(*post));
    *post = (struct post){.busy = true, .due_ms = WAIT_NO_DEADLINE, .process = -1, .channel = -1};
    text_copy(post->id, sizeof(post->id), machine_id);
    post->denials = read_denials(machine_id);
    HOLD(&gateways->lock);
    post->serial = ++gateways->posts_made;
    post->next = gateways->first;
    gateways->first = post;
    return post;
}

/* With the lock held. */
static void schedule_repair(struct post *post)
{
    if (post->due_ms != WAIT_NO_DEADLINE)
        return;
    int64_t now = clock_steady_ms();
    bool again = post->back_off_ms && now - post->troubled_at_ms < STABLE_AFTER_MS;
    post->back_off_ms = again ? MIN_OF(2 * post->back_off_ms, BACK_OFF_MAX_MS) : BACK_OFF_MIN_MS;
    post->troubled_at_ms = now;
    post->due_ms = now + post->back_off_ms;
}

/* Returns `working`. */
static bool release(struct gateways *gateways, struct post *post, bool working)
{
    HOLD(&gateways->lock);
    if (!working)
        schedule_repair(post);
    if (post->due_ms != WAIT_NO_DEADLINE)
        event_raise(gateways->wake_event);
    post->busy = false;
    pthread_cond_broadcast(&gateways->changed);
    return working;
}

static void vacate(struct gateways *gateways, struct post *post)
{
    if (post->process >= 0)
        epoll_ctl(gateways->exits, EPOLL_CTL_DEL, post->process, NULL);
    fd_drop(&post->process);
    fd_drop(&post->channel);
}

static void post_free(struct gateways *gateways, struct post *post)
{
    vacate(gateways, post);
    json_decref(post->document);
    json_decref(post->authority);
    free(post);
}

static bool watch(struct gateways *gateways, struct post *post, struct error *err)
{
    struct epoll_event event = {.events = EPOLLIN | EPOLLONESHOT, .data.u64 = post->serial};
    return epoll_ctl(gateways->exits, EPOLL_CTL_ADD, post->process, &event) == 0 ||
           fail_errno(err, "watch the gateway");
}

static bool start(struct gateways *gateways, struct post *post, struct error *err)
{
    autoclose_passed struct passed_fds fds = {{-1, -1, -1}, GATEWAY_FD_COUNT};
    return file_create(AT_FDCWD, machine_path(post->id, GATEWAY_NOTES_FILE).text, 0600,
                       &fds.fd[EGRESS_FD_NOTES], err) &&
           unix_listen(machine_path(post->id, GATEWAY_SOCKET).text, SOCK_SEQPACKET,
                       &fds.fd[EGRESS_FD_CONTROL], err) &&
           file_open(AT_FDCWD, machine_path(post->id, DECISIONS_FILE).text, O_RDWR | O_CREAT,
                     &fds.fd[EGRESS_FD_DECISIONS], err) &&
           launcher_start_gateway(gateways->launcher, post->id, &fds, &post->process, err) &&
           watch(gateways, post, err);
}

static void log_last_words(const struct post *post)
{
    char notes[ERROR_TEXT_SIZE];
    char words[ERROR_TEXT_SIZE];
    autoclose int fd = open(machine_path(post->id, GATEWAY_NOTES_FILE).text, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? 0 : read(fd, notes, sizeof(notes));
    text_printable(words, sizeof(words), notes, size < 0 ? 0 : (size_t)size);
    log_warning("the gateway of %s has ended%s%s", post->id, *words ? ": " : "", words);
}

static bool is_running(struct gateways *gateways, struct post *post)
{
    struct error running;
    if (post->process >= 0 && wait_fd(post->process, POLLIN, wait_for(0), &running)) {
        log_last_words(post);
        vacate(gateways, post);
    }
    return post->process >= 0;
}

static bool authority_is_due(const struct post *post)
{
    return post->authority && llabs(clock_wall_ms() - post->issued_at_ms) >= RENEW_AFTER_MS;
}

static bool issue_authority(struct gateways *gateways, struct post *post, struct error *err)
{
    autoidentity struct identity intermediate = {0};
    if (!authority_issue_intermediate(&gateways->trust->root, &intermediate, err))
        return false;
    post->authority =
        json_pack("{ss ss}", "certificate", intermediate.certificate, "key", intermediate.key);
    post->issued_at_ms = clock_wall_ms();
    return true;
}

/* Only a gateway that intercepts is given a key that guests trust. */
static bool add_authority(struct gateways *gateways, struct post *post, const struct bounds *bounds,
                          json_t *document, struct error *err)
{
    if (authority_is_due(post))
        json_decref(pointer_move(&post->authority));
    const json_t *policy = json_object_get(document, "policy");
    const char *mode = json_text_at(policy, "tls_interception");
    if ((!mode || !text_equal(mode, "on")) && !json_object_get(policy, "header_rules") &&
        !bounds->ceiling.intercepts)
        return true;
    if (!post->authority && !issue_authority(gateways, post, err))
        return false;
    json_object_set(document, "authority", post->authority);
    return true;
}

/* The gateway has a copy of the descriptor, and is not trusted to close that. */
static void revoke_channel(int *channel)
{
    if (*channel >= 0)
        shutdown(*channel, SHUT_RDWR);
    fd_drop(channel);
}

static bool send_document(struct gateways *gateways, struct post *post, struct error *err)
{
    autoclose int control = -1;
    autobounds struct bounds bounds = {0};
    __attribute__((cleanup(revoke_channel))) int outdated = -1;
    json_auto_t *whole = json_copy(post->document);
    if (!bounds_parse(json_object_get(whole, "bounds"), &bounds, NULL, err))
        return false;
    if (!ranges_equal(&post->ranges, &bounds.ranges))
        outdated = fd_move(&post->channel);
    post->ranges = bounds.ranges;
    if (!add_authority(gateways, post, &bounds, whole, err) ||
        !dialling_refresh(&gateways->dialling, &post->ranges, &post->channel, err) ||
        !unix_connect(machine_path(post->id, GATEWAY_SOCKET).text, SOCK_SEQPACKET, &control, err))
        return false;
    autowipe struct buf text = {0};
    json_append_secret(&text, whole);
    return (bounds.json ? gateway_configure_bounded : gateway_configure)(
        control, buf_slice(&text), post->channel, gateways->trust->origin_roots,
        wait_for(CONFIGURE_TIMEOUT_MS), err);
}

/* Leaves a gateway that has the post's document, or none at all. */
static bool converge(struct gateways *gateways, struct post *post, struct error *err)
{
    if ((is_running(gateways, post) || start(gateways, post, err)) &&
        (!post->document || send_document(gateways, post, err)))
        return true;
    struct error second;
    if (!launcher_end_gateway(gateways->launcher, post->id, &second))
        log_error("end the gateway of %s: %s", post->id, second.text);
    if (is_running(gateways, post))
        vacate(gateways, post);
    return fail_wrap(err, "the gateway");
}

bool gateways_add(struct gateways *gateways, const char *machine_id, struct error *err)
{
    struct post *post = take_new(gateways, machine_id);
    return release(gateways, post, converge(gateways, post, err));
}

bool gateways_warm_up(struct gateways *gateways, const char *machine_id, struct error *err)
{
    if (!gateways_configure(gateways, machine_id, (struct slice){0}, err))
        return false;
    struct post *post = take(gateways, machine_id);
    return !post ||
           release(gateways, post, post->authority || issue_authority(gateways, post, err));
}

void gateways_adopt(struct gateways *gateways, const char *machine_id)
{
    struct post *post = take_new(gateways, machine_id);
    struct error err;
    release(gateways, post,
            launcher_find_gateway(gateways->launcher, machine_id, &post->process, &err) &&
                post->process >= 0 && watch(gateways, post, &err));
}

bool gateways_configure(struct gateways *gateways, const char *machine_id, struct slice egress,
                        struct error *err)
{
    SPAN("apply the network policy");
    json_auto_t *document = NULL;
    if (!json_parse(egress.size ? egress : text_slice("{}"), &document, err))
        return false;
    struct post *post = take(gateways, machine_id);
    if (!post)
        return true;
    if (json_equal(post->document, document) && is_running(gateways, post))
        return release(gateways, post, true);
    json_decref(post->document);
    post->document = pointer_move(&document);
    /* A gateway that is stuck, or too old for the document, gives way to a new one. */
    bool configured = converge(gateways, post, err);
    configured = configured || converge(gateways, post, err);
    /* ERR_NOT_FOUND is the launcher's word that the VM has ended meanwhile. */
    return release(gateways, post, configured) || (err->kind == ERR_NOT_FOUND && !err->sys);
}

void gateways_forget(struct gateways *gateways, const char *machine_id)
{
    struct post *post = take(gateways, machine_id);
    if (!post)
        return;
    HOLD(&gateways->lock);
    struct post **link = &gateways->first;
    while (*link != post)
        link = &(*link)->next;
    *link = post->next;
    collect_denials(gateways, post);
    post_free(gateways, post);
    pthread_cond_broadcast(&gateways->changed);
}

static void note_exits(struct gateways *gateways)
{
    for (struct epoll_event event; epoll_wait(gateways->exits, &event, 1, 0) == 1;) {
        HOLD(&gateways->lock);
        for (struct post *post = gateways->first; post; post = post->next)
            if (post->serial == event.data.u64 || !event.data.u64)
                schedule_repair(post);
    }
}

/* Otherwise NULL, and `*next_ms` is when to look again. */
static struct post *take_due(struct gateways *gateways, int64_t *next_ms)
{
    HOLD(&gateways->lock);
    event_clear(gateways->wake_event);
    int64_t now = clock_steady_ms();
    *next_ms = now + RENEWAL_CHECK_MS;
    for (struct post *post = gateways->first; post; post = post->next) {
        if (post->busy)
            continue;
        if (post->due_ms <= now || (post->process >= 0 && authority_is_due(post))) {
            post->due_ms = WAIT_NO_DEADLINE;
            post->busy = true;
            return post;
        }
        *next_ms = MIN_OF(*next_ms, post->due_ms);
    }
    return NULL;
}

static void *keep(void *context)
{
    struct gateways *gateways = context;
    for (;;) {
        struct error err;
        struct wait rest = wait_until_canceled(gateways->stop_event);
        note_exits(gateways);
        struct post *post = take_due(gateways, &rest.deadline_ms);
        if (post) {
            bool working = converge(gateways, post, &err);
            if (!working)
                log_warning("%s has no network: %s", post->id, err.text);
            release(gateways, post, working);
            rest.deadline_ms = 0;
        }
        struct pollfd news[] = {{.fd = gateways->exits, .events = POLLIN},
                                {.fd = gateways->wake_event, .events = POLLIN}};
        if (!wait_any(news, COUNT_OF(news), rest, &err) && err.kind == ERR_CANCELED)
            return NULL;
    }
}

bool gateways_open(struct gateways *gateways, struct launcher *launcher, const struct trust *trust,
                   const struct dialler_options *options, struct error *err)
{
    int exits = epoll_create1(EPOLL_CLOEXEC);
    *gateways = (struct gateways){
        .launcher = launcher,
        .trust = trust,
        .dialling = {launcher, options, exits, PTHREAD_MUTEX_INITIALIZER, -1},
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
        .exits = exits,
        .wake_event = -1,
        .stop_event = -1,
    };
    if (exits < 0)
        return fail_errno(err, "create an epoll set");
    if (!event_open(&gateways->wake_event, err) || !event_open(&gateways->stop_event, err) ||
        !dialling_start(&gateways->dialling, err))
        return false;
    errno = pthread_create(&gateways->keeper, NULL, keep, gateways);
    gateways->keeping = errno == 0;
    return gateways->keeping || fail_errno(err, "start a thread");
}

void gateways_close(struct gateways *gateways)
{
    if (!gateways->launcher)
        return;
    if (gateways->keeping) {
        event_raise(gateways->stop_event);
        pthread_join(gateways->keeper, NULL);
    }
    while (gateways->first) {
        struct post *post = gateways->first;
        gateways->first = post->next;
        post_free(gateways, post);
    }
    fd_drop(&gateways->dialling.socket);
    fd_drop(&gateways->exits);
    fd_drop(&gateways->wake_event);
    fd_drop(&gateways->stop_event);
}

bool gateways_count(const char *machine_id, struct gateway_counts *out, struct wait wait,
                    struct error *err)
{
    autoclose int control = -1;
    return unix_connect(machine_path(machine_id, GATEWAY_SOCKET).text, SOCK_SEQPACKET, &control,
                        err) &&
           gateway_count(control, out, wait_within(wait, COUNT_TIMEOUT_MS), err);
}

/* `*out` stays NULL if there is nothing new. */
static bool read_once(const char *machine_id, uint64_t after, size_t limit, json_t **out,
                      struct error *err)
{
    autoclose int log = -1;
    json_auto_t *entries = NULL;
    if (!file_open(AT_FDCWD, machine_path(machine_id, DECISIONS_FILE).text, O_RDONLY, &log, err))
        return err->sys == ENOENT &&
               (file_exists(AT_FDCWD, machine_path(machine_id, "").text) ||
                fail(err, ERR_NOT_FOUND, "the files of %s are gone", machine_id));
    if (decisions_last(log) > after && !decisions_read(log, after, limit, &entries, err))
        return false;
    if (json_array_size(entries))
        *out = pointer_move(&entries);
    return true;
}

bool gateways_read_decisions(const char *machine_id, uint64_t after, size_t limit, json_t **out,
                             struct wait wait, struct error *err)
{
    *out = NULL;
    do {
        if (!read_once(machine_id, after, limit, out, err))
            return false;
        if (*out)
            return true;
    } while (wait_sleep(DECISIONS_POLL_MS, wait, err));
    if (err->kind != ERR_TIMEOUT)
        return false;
    *out = json_array();
    return true;
}
