/* A node whose machines are only records, and a controller on it in a scratch folder. */
#pragma once

#include "database.h"

#include "base/text.h"
#include "control/command.h"

#include <sys/socket.h>
#include <sys/stat.h>

enum {
    FAKE_MAX_MACHINES = 64,
    HANG_GUARD_MS = 30 * 1000,
};

static struct fake_node {
    struct node node;
    pthread_mutex_t mutex;
    struct {
        char id[ID_SIZE];
        struct machine_status status;
    } machine[FAKE_MAX_MACHINES];
    size_t machine_count;
    struct buf calls;                    /* the verbs so far, each followed by a space */
    int gate[VERB_COUNT];                /* a call goes on only while its event is raised */
    size_t entered[VERB_COUNT];          /* calls that have reached their gate */
    enum error_kind failure[VERB_COUNT]; /* how calls end */
    bool creates_crashed, stays_frozen;
    struct buf egress;       /* the last that any machine was given */
    const char *agent_reply; /* what the guest sends before it hangs up; NULL is silence */
    int agent_fd;
    machine_crash_handler *on_crash;
    void *crash_context;

    char folder[ID_SIZE];
    struct control_options options;
    struct control *control;
    struct caller caller;
} fake;

static inline struct machine_status *fake_status(const char *machine_id)
{
    static struct machine_status missing;
    for (size_t i = 0; i < fake.machine_count; i++)
        if (text_equal(fake.machine[i].id, machine_id))
            return &fake.machine[i].status;
    missing.state = MACHINE_MISSING;
    return &missing;
}

static inline bool fake_pass_gate(enum verb verb, struct wait wait, struct error *err)
{
    pthread_mutex_lock(&fake.mutex);
    fake.entered[verb]++;
    pthread_mutex_unlock(&fake.mutex);
    if (!wait_fd(fake.gate[verb], POLLIN, wait, err))
        return false;
    HOLD(&fake.mutex);
    buf_printf(&fake.calls, "%s ", verb_names[verb]);
    return !fake.failure[verb] || fail(err, fake.failure[verb], "the node says no");
}

static inline void fake_keep_egress(struct slice egress)
{
    HOLD(&fake.mutex);
    buf_clear(&fake.egress);
    buf_append(&fake.egress, egress.data, egress.size);
}

static inline bool fake_add_machine(enum machine_state state, char machine_id[ID_SIZE],
                                    struct error *err)
{
    id_new(machine_id, MACHINE_ID_PREFIX);
    HOLD(&fake.mutex);
    if (fake.machine_count == FAKE_MAX_MACHINES)
        return fail(err, ERR_CAPACITY, "full");
    text_copy(fake.machine[fake.machine_count].id, ID_SIZE, machine_id);
    fake.machine[fake.machine_count++].status.state = state;
    return true;
}

static inline bool fake_create(struct node *node, const struct tenancy *tenancy,
                               char machine_id[ID_SIZE], struct wait wait, struct error *err)
{
    (void)node;
    if (!fake_pass_gate(VERB_CREATE, wait, err))
        return false;
    fake_keep_egress(tenancy->egress);
    return fake_add_machine(fake.creates_crashed ? MACHINE_CRASHED : MACHINE_LIVE, machine_id, err);
}

static inline bool fake_branch(struct node *node, const struct branch *branch,
                               const struct tenancy *tenancy, char machine_id[ID_SIZE],
                               struct wait wait, struct error *err)
{
    (void)branch;
    return fake_create(node, tenancy, machine_id, wait, err);
}

static inline bool fake_capture(struct node *node, const char *id, struct capture *capture,
                                struct wait wait, struct error *err)
{
    (void)node, (void)id;
    return fake_pass_gate(VERB_CHECKPOINT, wait, err) &&
           fake_add_machine(MACHINE_SUSPENDED, capture->id, err);
}

static inline void fake_usage(struct node *node, struct node_usage *out)
{
    (void)node;
    *out = (struct node_usage){.memory_capacity_mib = FAKE_MAX_MACHINES * MEMORY_DEFAULT_MIB};
}

static inline bool fake_change(enum verb verb, const char *machine_id, enum machine_state state,
                               struct wait wait, struct error *err)
{
    if (!fake_pass_gate(verb, wait, err))
        return false;
    HOLD(&fake.mutex);
    struct machine_status *status = fake_status(machine_id);
    if (verb != VERB_DELETE && status->state != MACHINE_LIVE && status->state != MACHINE_SUSPENDED)
        return fail(err, ERR_CLOSED, "the VM is gone");
    status->state = state;
    return true;
}

static inline bool fake_pause(struct node *node, const char *id, struct wait wait,
                              struct error *err)
{
    (void)node;
    return fake_change(VERB_PAUSE, id, MACHINE_LIVE, wait, err);
}

static inline bool fake_suspend(struct node *node, const char *id, struct wait wait,
                                struct error *err)
{
    (void)node;
    return fake_change(VERB_SUSPEND, id, MACHINE_SUSPENDED, wait, err);
}

static inline bool fake_wake(struct node *node, const char *id, struct slice egress,
                             struct wait wait, struct error *err)
{
    (void)node;
    if (!fake_change(VERB_WAKE, id, MACHINE_LIVE, wait, err))
        return false;
    fake_keep_egress(egress);
    return true;
}

/* A call that no operation makes, at the controller's start, passes no gate. */
static inline bool fake_set_egress(struct node *node, const char *id, struct slice egress,
                                   struct wait wait, struct error *err)
{
    (void)node, (void)id;
    if (wait.cancel_fd >= 0 && !fake_pass_gate(VERB_UPDATE, wait, err))
        return false;
    fake_keep_egress(egress);
    return true;
}

static inline bool fake_destroy(struct node *node, const char *id, struct error *err)
{
    (void)node;
    return fake_change(VERB_DELETE, id, MACHINE_MISSING, wait_for(HANG_GUARD_MS), err);
}

static inline void fake_inspect(struct node *node, const char *id, struct machine_status *out)
{
    (void)node;
    HOLD(&fake.mutex);
    *out = *fake_status(id);
}

static inline bool fake_is_paused(struct node *node, const char *id)
{
    (void)node, (void)id;
    return fake.stays_frozen;
}

static inline bool fake_dial(struct node *node, const char *id, struct guest_link *out,
                             struct wait wait, struct error *err)
{
    (void)id;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(err, "socketpair");
    *out = (struct guest_link){.fd = ends[0], .node = node};
    fd_drop(&fake.agent_fd);
    fake.agent_fd = ends[1];
    return !fake.agent_reply ||
           (io_write_all(ends[1], fake.agent_reply, strlen(fake.agent_reply), wait, err) &&
            shutdown(ends[1], SHUT_WR) == 0);
}

static inline void fake_hang_up(struct node *node, struct guest_link *link)
{
    (void)node;
    fd_drop(&link->fd);
}

static inline bool fake_start(struct node *node, const struct names *machine_ids,
                              machine_crash_handler *on_crash, void *context, struct error *err)
{
    (void)node, (void)err;
    for (size_t i = 0; i < fake.machine_count; i++)
        if (!names_have(machine_ids, fake.machine[i].id))
            fake.machine[i].status.state = MACHINE_MISSING;
    fake.on_crash = on_crash;
    fake.crash_context = context;
    return true;
}

static inline void fake_set_pool(struct node *node, const struct machine_spec *spec, uint32_t count)
{
    (void)node, (void)spec, (void)count;
}

static inline void fake_stop(struct node *node)
{
    (void)node;
    fake.on_crash = NULL;
}

static inline size_t fake_machines_in_use(void)
{
    HOLD(&fake.mutex);
    size_t count = 0;
    for (size_t i = 0; i < fake.machine_count; i++)
        count += fake.machine[i].status.state != MACHINE_MISSING;
    return count;
}

static inline size_t fake_entered(enum verb verb)
{
    HOLD(&fake.mutex);
    return fake.entered[verb];
}

/* Repeats until the condition holds. */
#define EVENTUALLY(condition)                                                                      \
    for (struct wait guard = wait_for(HANG_GUARD_MS); !(condition);)                               \
    assert_true(wait_sleep(1, guard, &(struct error){0}))

#define FAKE_MANIFEST(user)                                                                        \
    "{\"format\":1,\"user\":\"" user "\",\"env\":{},\"rootfs\":"                                   \
    "\"00000000000000000000000000000000000000000000000000000000000000ff\"}"

static inline void start_control(void)
{
    struct error err = {0};
    char token[TOKEN_SIZE];
    assert_true(control_start(&fake.options, &fake.control, &err));
    assert_true(control_owner_token(fake.control, token, &err));
    assert_true(control_authenticate(fake.control, token, &fake.caller, &err));
}

static inline void stop_control(void)
{
    control_stop(fake.control);
    fake.control = NULL;
}

/* Outside a cluster the vault's key lies beside the database, as if a URL were a path. */
static inline void make_folders_of(const char *path)
{
    for (const char *end = strchr(path, '/'); end; end = strchr(end + 1, '/')) {
        autofree char *folder = must_strndup(path, (size_t)(end - path));
        assert_true(mkdir(folder, 0700) == 0 || errno == EEXIST);
    }
}

static inline int fake_set_up(void **unused)
{
    (void)unused;
    static const struct node_operations operations = {
        .create = fake_create,
        .branch = fake_branch,
        .capture = fake_capture,
        .usage = fake_usage,
        .pause = fake_pause,
        .suspend = fake_suspend,
        .wake = fake_wake,
        .destroy = fake_destroy,
        .inspect = fake_inspect,
        .is_paused = fake_is_paused,
        .set_egress = fake_set_egress,
        .dial = fake_dial,
        .hang_up = fake_hang_up,
        .start = fake_start,
        .set_pool = fake_set_pool,
        .stop = fake_stop,
    };
    fake = (struct fake_node){
        .node = {&operations, {.id = "node", .runtime = "qemu-tcg"}},
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .agent_fd = -1,
        .folder = "/tmp/airlock-unit-XXXXXX",
        .options = {.node = &fake.node,
                    .database_path = test_database,
                    .blobs_path = "blobs",
                    .stock_manifest = text_slice(FAKE_MANIFEST("user")),
                    .min_memory_mib = MEMORY_CONTRACT_MIN_MIB},
    };
    for (int verb = 0; verb < VERB_COUNT; verb++) {
        assert_true(event_open(&fake.gate[verb], &(struct error){0}));
        event_raise(fake.gate[verb]);
    }
    assert_non_null(mkdtemp(fake.folder));
    assert_int_equal(chdir(fake.folder), 0);
    database_make();
    make_folders_of(test_database);
    start_control();
    return 0;
}

static inline int fake_tear_down(void **unused)
{
    (void)unused;
    stop_control();
    database_drop();
    for (int verb = 0; verb < VERB_COUNT; verb++)
        fd_drop(&fake.gate[verb]);
    fd_drop(&fake.agent_fd);
    buf_free(&fake.calls);
    buf_free(&fake.egress);
    return !file_remove_tree(AT_FDCWD, fake.folder, &(struct error){0});
}

#define fake_node_test(test) cmocka_unit_test_setup_teardown(test, fake_set_up, fake_tear_down)

static inline struct operation begin_create_as(struct sandbox_request request)
{
    struct operation operation;
    if (!request.template_reference)
        request.template_reference = "seed";
    assert_true(control_create(fake.control, &fake.caller, &request,
                               &(struct submission){.patience = wait_for(0)}, &operation,
                               &(struct refusal){0}));
    return operation;
}

static inline struct operation begin_create(void)
{
    return begin_create_as((struct sandbox_request){0});
}

/* Acts on the sandbox of an earlier operation. */
static inline struct operation begin(enum verb verb, struct operation earlier)
{
    struct operation operation;
    assert_true(control_change(fake.control, &fake.caller, earlier.sandbox_id, verb,
                               &(struct submission){.patience = wait_for(0)}, &operation,
                               &(struct refusal){0}));
    return operation;
}

static inline struct operation finish(struct operation operation)
{
    struct operation ended;
    assert_true(control_get_operation(fake.control, &fake.caller, operation.id,
                                      wait_for(HANG_GUARD_MS), &ended, &(struct error){0}));
    assert_true(operation_finished(&ended));
    return ended;
}

static inline struct operation succeed(struct operation operation)
{
    struct operation ended = finish(operation);
    assert_string_equal(ended.refusal.error.text, "");
    assert_int_equal(ended.state, OPERATION_SUCCEEDED);
    return ended;
}

/* Without env and metadata. One that is gone reads as deleted. */
static inline struct sandbox sandbox_of(struct operation operation)
{
    struct sandbox sandbox = {.state = SANDBOX_DELETED};
    struct error err = {0};
    assert_true(
        control_get_sandbox(fake.control, &fake.caller, operation.sandbox_id, &sandbox, &err) ||
        err.kind == ERR_NOT_FOUND);
    sandbox_free(&sandbox);
    return sandbox;
}
