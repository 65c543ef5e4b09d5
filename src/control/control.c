/* Starting and stopping the controller, and the thread that tidies up for it. */
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "control/cluster/archive.h"
#include "control/cluster/member.h"
#include "control/cluster/peers.h"
#include "control/cluster/stock.h"
#include "control/template.h"

#include <libgen.h>

#define DEFAULT_ORG_NAME "default"

enum {
    SWEEP_INTERVAL_MS = 60 * 1000,
    SWEEP_PAUSE_MS = 10, /* between batches, to let requests in */
};

static bool sweep_once(struct control *control, bool *more, struct error *err)
{
    int64_t now = clock_wall_ms();
    bool more_builds = false;
    uint64_t freed = 0;
    autorollback struct transaction tx = {0};
    if (!store_begin(control->store, ACCESS_NOTE, &tx, err) || !store_sweep(&tx, now, more, err) ||
        !store_expire_waiting_builds(&tx, now - BUILD_WAITING_MAX_MS, now, err) ||
        !store_sweep_builds(&tx, now - BUILD_KEPT_MS, &more_builds, err) || !store_commit(&tx, err))
        return false;
    *more |= more_builds;
    return *more || ((!control->cluster || fork_advance_all(control, err)) &&
                     collect_garbage(control, false, &freed, err) &&
                     cache_yield_room(control, err) && collect_objects(control, more, err));
}

static void *sweep(void *argument)
{
    struct control *control = argument;
    struct error err;
    bool more = false;
    do {
        if (!sweep_once(control, &more, &err)) {
            log_warning("remove expired records: %s", err.text);
            more = false;
        }
    } while (wait_sleep(more ? SWEEP_PAUSE_MS : SWEEP_INTERVAL_MS,
                        wait_until_canceled(control->stop_fd), &err));
    return NULL;
}

static bool register_defaults(struct control *control, struct slice stock_manifest,
                              struct error *err)
{
    automanifest struct manifest stock = {0};
    autorollback struct transaction tx = {0};
    if (!store_begin(control->store, ACCESS_PROMISE, &tx, err) ||
        !store_ensure_org(&tx, DEFAULT_ORG_NAME, control->default_org_id, err))
        return false;
    if (control->cluster)
        return store_commit(&tx, err) &&
               (!control->node || stock_offer(control, stock_manifest, err));
    return template_register_stock(&tx, control->default_org_id, stock_manifest, &stock, err) &&
           store_commit(&tx, err);
}

static bool supply_blobs(void *control, const struct machine_spec *spec, struct wait wait,
                         struct error *err)
{
    return archive_fetch_blobs(control, spec, wait, err);
}

static bool open_library(struct control *control, const char *path, struct error *err)
{
    if (!library_open(&control->library, control->store, path, err))
        return false;
    if (control->cluster)
        library_join(&control->library, control->cluster->bucket, control->node, control->stop_fd);
    if (control->cluster && control->node)
        control->node->op->set_supplier(control->node,
                                        (struct blob_supplier){supply_blobs, control});
    return true;
}

static bool open_vault(struct control *control, const char *database_path, struct error *err)
{
    if (control->cluster) {
        vault_derive(control->cluster->keys->vault, &control->vault);
        return true;
    }
    autofree char *path = must_strdup(database_path);
    return vault_open(dirname(path), &control->vault, err);
}

static bool open_records(struct control *control, const struct control_options *options,
                         struct error *err)
{
    if (!store_open(options->database_path, &control->store, err))
        return false;
    control->watches.store = control->store;
    return open_vault(control, options->database_path, err) &&
           open_library(control, options->blobs_path, err) &&
           (!control->cluster || member_join(control, err)) &&
           register_defaults(control, options->stock_manifest, err);
}

static bool start(struct control *control, const struct control_options *options, struct error *err)
{
    bool runs_vms = control->node != NULL;
    if (!event_open(&control->stop_fd, err) || !event_open(&control->timekeeper.event, err) ||
        !egress_load_profiles(options->egress_profiles, &control->egress_profiles, err) ||
        !open_records(control, options, err) || !teams_start(control, err) ||
        (runs_vms && !recover(control, err)) || !store_sync(control->store, err) ||
        !peers_start(control, &control->peers, err) ||
        !pools_open(control, runs_vms ? options->pool_size : 0, &control->pools, err) ||
        (runs_vms && !(timekeeper_start(control, err) && scheduler_start(control->scheduler, err) &&
                       crew_start(control, &control->crew, err))) ||
        (control->member && !member_start(control->member, err)))
        return false;
    errno = pthread_create(&control->sweeper, NULL, sweep, control);
    control->sweeper_started = errno == 0;
    return control->sweeper_started || fail_errno(err, "start the sweeper");
}

bool control_start(const struct control_options *options, struct control **out, struct error *err)
{
    struct control *control = must_alloc(sizeof(*control));
    control->node = options->node;
    if (control->node)
        control->node->bounds = (struct bounds_source){egress_find_bounds, control};
    control->cluster = options->cluster;
    control->min_memory_mib = options->min_memory_mib;
    control->max_sandboxes = options->max_sandboxes;
    control->building = options->building;
    control->stop_fd = control->timekeeper.event = control->library.folder = -1;
    control->scheduler = scheduler_new(run_job, control);
    pthread_mutex_init(&control->watches.mutex, NULL);
    for (size_t i = 0; i < SUBMIT_MUTEX_COUNT; i++)
        pthread_mutex_init(&control->submit_mutex[i], NULL);
    pthread_mutex_init(&control->owner_token_mutex, NULL);
    if (!start(control, options, err)) {
        control_stop(control);
        return false;
    }
    *out = control;
    return true;
}

void control_expect_stop(struct control *control)
{
    control->stopping = true;
}

void control_stop(struct control *control)
{
    if (!control)
        return;
    control->stopping = true;
    if (control->stop_fd >= 0)
        event_raise(control->stop_fd);
    member_stop(control->member);
    crew_stop(control->crew);
    peers_stop(control->peers);
    scheduler_stop(control->scheduler);
    timekeeper_stop(&control->timekeeper);
    if (control->sweeper_started)
        pthread_join(control->sweeper, NULL);
    if (control->node_started)
        control->node->op->stop(control->node);
    member_free(control->member);
    scheduler_free(control->scheduler);
    pools_close(control->pools);
    teams_stop(control->teams);
    store_close(control->store);
    json_decref(control->egress_profiles);
    vault_close(&control->vault);
    library_close(&control->library);
    fd_drop(&control->timekeeper.event);
    fd_drop(&control->stop_fd);
    explicit_bzero(control->owner_token, TOKEN_SIZE);
    free(control);
}

void control_status(struct control *control, struct control_status *out)
{
    if (control->cluster) {
        workers_sum(control, out);
        return;
    }
    out->node = control->node->info;
    control->node->op->usage(control->node, &out->usage);
}

bool is_own_node(const struct control *control, const char *node_id)
{
    return !control->cluster || (control->node && text_equal(node_id, control->node->info.id));
}
