#include "node/startup.h"

#include "base/clock.h"
#include "node/guest.h"
#include "node/layout.h"
#include "wire/json_command.h"

enum {
    STARTUP_MAX_SIZE = 16 * MIB,
    APPS_MAX = 16,
    ANSWER_MS = 30 * 1000,
    /* The pause between two checks doubles, so that they do not starve what they wait for. */
    CHECK_PAUSE_MIN_MS = 100,
    CHECK_PAUSE_MAX_MS = 1000,
    /* With nothing to ask, this is the commands' time to get going. */
    SETTLE_MS = 1000,
    /* A sandbox that boots goes on whatever the check says, so it does not wait long for that. */
    OWN_BOOT_READY_MAX_MS = 60 * 1000,
    TAIL_SIZE = 256,
};

struct app {
    struct launch *launch;
    char id[PROCESS_ID_SIZE];
    uint64_t seq;
    struct process_exit exit;
};

struct launch {
    struct fleet *fleet;
    const char *machine_id;
    const struct boot_listener *listener;
    struct wait wait;
    struct app app[APPS_MAX];
    size_t app_count;
    struct buf app_tail, check_tail;

    /* If the commands run with the template's own policy. */
    const struct bounds_source *bounds;
    const char *owner;
    json_t *egress;
};

static void launch_free(struct launch *launch)
{
    buf_free(&launch->app_tail);
    buf_free(&launch->check_tail);
}

static void keep_tail(struct buf *tail, struct slice bytes)
{
    buf_append(tail, bytes.data, bytes.size);
    if (tail->size > TAIL_SIZE)
        buf_consume(tail, tail->size - TAIL_SIZE);
}

static void tell(const struct launch *launch, struct slice output)
{
    if (launch->listener)
        launch->listener->hear(launch->listener->context, output);
}

/* `process_id` is NULL for one that leaves no record. */
static bool start(const struct launch *launch, const json_t *command, const char *process_id,
                  struct guest_call *call, struct process_stream *out, struct error *err)
{
    autojsoncommand struct json_command parsed = {0};
    json_command_read(command, &parsed);
    const struct wait wait = wait_within(launch->wait, ANSWER_MS);
    if (!guest_call_begin(call, launch->fleet, launch->machine_id, wait, err))
        return false;
    if (process_id ? process_attach(call->link.fd, process_id, &parsed.spec, 0, out, wait, err)
                   : process_try(call->link.fd, &parsed.spec, out, wait, err))
        return true;
    if (err->kind == ERR_NOT_FOUND || err->kind == ERR_DENIED || err->kind == ERR_INVALID)
        err->kind = ERR_PRECONDITION;
    return fail_wrap(err, "the %s command", process_id ? "start" : "ready");
}

static bool start_apps(struct launch *launch, const json_t *apps, struct error *err)
{
    for (size_t i = 0; i < MIN_OF(json_array_size(apps), (size_t)APPS_MAX); i++) {
        struct app *app = &launch->app[launch->app_count++];
        app->launch = launch;
        text_format(app->id, sizeof(app->id), i ? "start-%zu" : "start", i + 1);
        autocall struct guest_call call = {0};
        autostream struct process_stream stream = {0};
        if (!start(launch, json_array_get(apps, i), app->id, &call, &stream, err))
            return false;
    }
    return true;
}

static void note_exit(void *context, const struct process_info *info)
{
    ((struct app *)context)->exit = info->exit;
}

static void take_output(void *context, const struct process_event *event)
{
    struct app *app = context;
    if (event->type == PROCESS_EVENT_GAP)
        return;
    app->seq = event->seq;
    keep_tail(&app->launch->app_tail, event->data);
    tell(app->launch, event->data);
}

static bool read_apps(struct launch *launch, struct error *err)
{
    const struct wait wait = wait_within(launch->wait, ANSWER_MS);
    for (struct app *app = launch->app; app < launch->app + launch->app_count; app++) {
        autocall struct guest_call call = {0};
        struct output_reader reader = {app->seq, note_exit, take_output, app};
        if (app->exit.how == PROCESS_RUNNING &&
            !(guest_call_begin(&call, launch->fleet, launch->machine_id, wait, err) &&
              process_read_output(call.link.fd, app->id, &reader, wait, err)))
            return false;
    }
    return true;
}

/* Ends the failure's text with what the commands printed last. False. */
static bool quote_output(const struct launch *launch, struct error *err)
{
    const struct buf *tail = launch->app_tail.size ? &launch->app_tail : &launch->check_tail;
    char text[TAIL_SIZE + 1];
    size_t size = tail->size;
    while (size && strchr("\r\n ", tail->data[size - 1]))
        size--;
    text_printable(text, sizeof(text), tail->data, size);
    const struct error cause = *err;
    return size ? fail(err, ERR_PRECONDITION, "%s; the %s command's output ends: %s", cause.text,
                       tail == &launch->app_tail ? "start" : "ready", text)
                : fail(err, ERR_PRECONDITION, "%s, with no output", cause.text);
}

/* One that exits with 0 may have left a daemon behind. */
static bool check_apps(const struct launch *launch, struct error *err)
{
    for (const struct app *app = launch->app; app < launch->app + launch->app_count; app++)
        if (app->exit.how != PROCESS_RUNNING && app->exit.code)
            return fail(err, ERR_PRECONDITION, "the start command ended with status %d%s",
                        app->exit.code, app->exit.out_of_memory ? ", for want of memory" : "");
    return true;
}

/* No operation reaches a base while it boots, so it looks for a change of the bounds itself. */
static bool follow_bounds(struct launch *launch, struct error *err)
{
    json_t *bounds = NULL;
    autobuf struct buf text = {0};
    if (!launch->egress)
        return true;
    if (!launch->bounds->find || !launch->owner)
        return fail(err, ERR_PRECONDITION, "the limits of the template's owner are not known");
    if (!launch->bounds->find(launch->bounds->context, launch->owner, &bounds, err))
        return false;
    json_object_set_new(launch->egress, "bounds", bounds);
    json_append(&text, launch->egress);
    return gateways_configure(&launch->fleet->gateways, launch->machine_id, buf_slice(&text), err);
}

/* Follows the apps until `until`. */
static bool attend(struct launch *launch, int64_t until, struct error *err)
{
    return wait_sleep(MAX_OF(until - clock_steady_ms(), (int64_t)0), launch->wait, err) &&
           follow_bounds(launch, err) && read_apps(launch, err) &&
           (check_apps(launch, err) || quote_output(launch, err));
}

/* `*code` is left as it is if the time runs out. */
static bool run_check(struct launch *launch, const json_t *ready, int64_t deadline, int *code,
                      struct error *err)
{
    autocall struct guest_call call = {0};
    autostream struct process_stream stream = {0};
    if (!start(launch, ready, NULL, &call, &stream, err))
        return false;
    buf_clear(&launch->check_tail);
    while (clock_steady_ms() < deadline) {
        const struct wait turn = wait_within(launch->wait, CHECK_PAUSE_MAX_MS);
        struct process_event event;
        while (wait_sleep(0, turn, err) && process_next(&stream, &event, turn, err)) {
            if (event.type == PROCESS_EVENT_EXITED) {
                *code = event.exit.code;
                return true;
            }
            if (event.type != PROCESS_EVENT_GAP)
                keep_tail(&launch->check_tail, event.data);
        }
        if (err->kind != ERR_TIMEOUT || !attend(launch, 0, err))
            return false;
    }
    return true;
}

static bool await_ready(struct launch *launch, const json_t *ready, int64_t timeout_ms,
                        struct error *err)
{
    const int64_t deadline = clock_steady_ms() + timeout_ms;
    int code = -1;
    for (int64_t pause = CHECK_PAUSE_MIN_MS; clock_steady_ms() < deadline;
         pause = MIN_OF(2 * pause, (int64_t)CHECK_PAUSE_MAX_MS)) {
        if (!run_check(launch, ready, deadline, &code, err) ||
            !attend(launch, code ? clock_steady_ms() + pause : 0, err))
            return false;
        if (!code)
            return true;
    }
    tell(launch, buf_slice(&launch->check_tail));
    error_set(err, ERR_PRECONDITION, "the ready command did not %s within %g s",
              code < 0 ? "end" : "succeed", (double)timeout_ms / 1000);
    return quote_output(launch, err);
}

/* Nobody said that the commands have to last, and an image's own often needs what only a run gives.
 */
static bool settle(struct launch *launch, struct error *err)
{
    if (!wait_sleep(SETTLE_MS, launch->wait, err) || !read_apps(launch, err))
        return false;
    struct error ended;
    if (!check_apps(launch, &ended)) {
        autofree char *line = must_format("\n(%s)\n", ended.text);
        tell(launch, text_slice(line));
    }
    return true;
}

static bool load(const char *digest, json_t **out, struct error *err)
{
    autofree char *path = must_format(BLOBS_FOLDER "/%s", digest);
    autobuf struct buf text = {0};
    if (!file_read(AT_FDCWD, path, STARTUP_MAX_SIZE, &text, err) ||
        !json_parse(buf_slice(&text), out, err))
        return fail_wrap(err, "read the template's start commands");
    return json_integer_value(json_object_get(*out, "format")) == STARTUP_FORMAT ||
           fail(err, ERR_PRECONDITION, "the template's start commands need a newer Airlock");
}

bool startup_run(struct site *site, const char *machine_id, const char *digest,
                 const struct slice *egress, const struct boot_listener *listener, struct wait wait,
                 struct error *err)
{
    struct gateways *gateways = &site->fleet.gateways;
    __attribute__((cleanup(launch_free))) struct launch launch = {&site->fleet, machine_id,
                                                                  listener, wait};
    json_auto_t *startup = NULL;
    if (!load(digest, &startup, err))
        return false;
    launch.bounds = site->bounds;
    launch.owner = json_text_at(startup, "owner");
    if (!egress && json_is_object(json_object_get(startup, "egress")))
        launch.egress = json_object_get(startup, "egress");
    const json_t *ready = json_object_get(startup, "ready");
    int64_t timeout_ms = json_integer_value(json_object_get(startup, "timeout_ms"));
    if (egress)
        timeout_ms = MIN_OF(timeout_ms, (int64_t)OWN_BOOT_READY_MAX_MS);
    return gateways_add(gateways, machine_id, err) &&
           gateways_configure(gateways, machine_id, egress ? *egress : (struct slice){0}, err) &&
           follow_bounds(&launch, err) &&
           start_apps(&launch, json_object_get(startup, "apps"), err) &&
           (json_is_object(ready) ? await_ready(&launch, ready, timeout_ms, err)
                                  : settle(&launch, err));
}
