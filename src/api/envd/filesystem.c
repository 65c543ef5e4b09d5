/* The Filesystem service. */
#include "api/envd/entries.h"
#include "api/envd/rpc.h"

enum {
    LISTED_MAX = 1000 * 1000,
    TREE_WAIT_MS = 10 * 60 * 1000, /* to go through all that a folder holds */
};

/* Visits the sandbox, for the path in the request's field of this name. */
static bool arrive(struct rpc *rpc, const char *field, struct visit *visit,
                   struct file_place *place)
{
    const char *path = "";
    if (!message_text(rpc->request, field, &path, rpc_error(rpc)) || !rpc_visit(rpc, visit))
        return false;
    *place = envd_place(rpc->call, visit, path);
    return true;
}

/* An empty path means the work folder, which nobody wants removed or moved by an oversight. */
static bool require_path(struct rpc *rpc, const char *field, const char **out)
{
    *out = "";
    return message_text(rpc->request, field, out, rpc_error(rpc)) &&
           (**out || fail(rpc_error(rpc), ERR_INVALID, "%s is missing", field));
}

static struct wait tree_wait(const struct rpc *rpc)
{
    return wait_within(rpc->call->wait, TREE_WAIT_MS);
}

static void put_entry(void *rpc, const struct file_info *info)
{
    rpc_put(rpc, json_pack("{so}", "entry", entry_render(info)));
}

static bool handle_stat(struct rpc *rpc)
{
    autovisit struct visit visit = {0};
    struct file_place place;
    return arrive(rpc, "path", &visit, &place) &&
           (guest_stat(visit.link.fd, &place, &(struct file_visitor){put_entry, rpc}, visit.wait,
                       rpc_error(rpc)) ||
            visit_failed(&visit, &rpc->call->why));
}

static bool handle_make_dir(struct rpc *rpc)
{
    autovisit struct visit visit = {0};
    struct file_place place;
    return arrive(rpc, "path", &visit, &place) &&
           (guest_make_folder(visit.link.fd, &place, true, &(struct file_visitor){put_entry, rpc},
                              visit.wait, rpc_error(rpc)) ||
            visit_failed(&visit, &rpc->call->why));
}

static bool handle_move(struct rpc *rpc)
{
    autovisit struct visit visit = {0};
    struct file_place place;
    const char *source = NULL, *destination = NULL;
    return require_path(rpc, "source", &source) && require_path(rpc, "destination", &destination) &&
           arrive(rpc, "source", &visit, &place) &&
           (guest_rename(visit.link.fd, &place, destination, true,
                         &(struct file_visitor){put_entry, rpc}, tree_wait(rpc), rpc_error(rpc)) ||
            visit_failed(&visit, &rpc->call->why));
}

static bool handle_remove(struct rpc *rpc)
{
    autovisit struct visit visit = {0};
    struct file_place place;
    return require_path(rpc, "path", &place.path) && arrive(rpc, "path", &visit, &place) &&
           (guest_remove(visit.link.fd, &place, true, tree_wait(rpc), rpc_error(rpc)) ||
            visit_failed(&visit, &rpc->call->why));
}

static void put_listed(void *rpc, const struct file_info *info)
{
    rpc_put_item(rpc, entry_render(info));
}

static bool handle_list_dir(struct rpc *rpc)
{
    autovisit struct visit visit = {0};
    struct file_place place;
    uint32_t depth = 0;
    if (!message_number(rpc->request, "depth", UINT32_MAX, &depth, rpc_error(rpc)) ||
        !arrive(rpc, "path", &visit, &place))
        return false;
    rpc_begin_list(rpc, "entries");
    if (!guest_list(visit.link.fd, &place, MAX_OF(depth, 1), LISTED_MAX,
                    &(struct file_visitor){put_listed, rpc}, tree_wait(rpc), rpc_error(rpc)))
        return visit_failed(&visit, &rpc->call->why);
    rpc_end_list(rpc);
    return true;
}

static bool read_watch_request(struct rpc *rpc, struct folder_watch_request *out)
{
    return message_flag(rpc->request, "recursive", &out->recursive, rpc_error(rpc)) &&
           message_flag(rpc->request, "includeEntry", &out->with_info, rpc_error(rpc));
}

/* False. Clients have no event for it, and must not take what they saw for all there was. */
static bool report_overflow(struct rpc *rpc)
{
    return fail(rpc_error(rpc), ERR_PRECONDITION,
                "events were lost, as the folder changed faster than they were taken");
}

static bool advance_watch(struct rpc *rpc, struct rpc_source *source)
{
    struct file_event event;
    if (!folder_watch_next(source->context, &event, wait_for(0), rpc_error(rpc)))
        return false;
    if (event.type == FILE_EVENT_OVERFLOW)
        return report_overflow(rpc);
    rpc_put(rpc, json_pack("{so}", "filesystem", entry_render_event(&event)));
    return true;
}

static bool handle_watch_dir(struct rpc *rpc)
{
    autovisit struct visit visit = {0};
    autofolderwatch struct folder_watch watch = {0};
    struct folder_watch_request request = {0};
    struct file_place place;
    if (!read_watch_request(rpc, &request) || !arrive(rpc, "path", &visit, &place))
        return false;
    if (!folder_watch_begin(visit.link.fd, &place, &request, &watch, tree_wait(rpc),
                            rpc_error(rpc)))
        return visit_failed(&visit, &rpc->call->why);
    rpc_put(rpc, json_pack("{s{}}", "start"));
    return rpc_relay(rpc, &(struct rpc_source){.fd = watch.fd,
                                               .watch = visit.watch,
                                               .keepalive = "{\"keepalive\":{}}",
                                               .advance = advance_watch,
                                               .context = &watch});
}

static bool handle_create_watcher(struct rpc *rpc)
{
    autovisit struct visit visit = {0};
    struct folder_watch_request request = {0};
    struct file_place place;
    char id[WATCHER_ID_SIZE];
    if (!read_watch_request(rpc, &request) || !arrive(rpc, "path", &visit, &place))
        return false;
    if (!watcher_create(visit.link.fd, &place, &request, id, tree_wait(rpc), rpc_error(rpc)))
        return visit_failed(&visit, &rpc->call->why);
    rpc_put(rpc, json_pack("{ss}", "watcherId", id));
    return true;
}

struct drain {
    struct rpc *rpc;
    bool overflowed;
};

static void put_drained(void *context, const struct file_event *event)
{
    struct drain *drain = context;
    if (event->type == FILE_EVENT_OVERFLOW)
        drain->overflowed = true;
    else
        rpc_put_item(drain->rpc, entry_render_event(event));
}

static bool handle_get_watcher_events(struct rpc *rpc)
{
    autovisit struct visit visit = {0};
    const char *id = "";
    if (!message_text(rpc->request, "watcherId", &id, rpc_error(rpc)) || !rpc_visit(rpc, &visit))
        return false;
    struct drain drain = {rpc};
    rpc_begin_list(rpc, "events");
    if (!watcher_drain(visit.link.fd, id, put_drained, &drain, visit.wait, rpc_error(rpc)))
        return visit_failed(&visit, &rpc->call->why);
    rpc_end_list(rpc);
    return !drain.overflowed || report_overflow(rpc);
}

static bool handle_remove_watcher(struct rpc *rpc)
{
    autovisit struct visit visit = {0};
    const char *id = "";
    return message_text(rpc->request, "watcherId", &id, rpc_error(rpc)) && rpc_visit(rpc, &visit) &&
           (watcher_remove(visit.link.fd, id, visit.wait, rpc_error(rpc)) ||
            visit_failed(&visit, &rpc->call->why));
}

const struct rpc_method filesystem_methods[] = {
    {"Stat", handle_stat},
    {"MakeDir", handle_make_dir},
    {"Move", handle_move},
    {"Remove", handle_remove},
    {"ListDir", handle_list_dir},
    {"WatchDir", handle_watch_dir, true},
    {"CreateWatcher", handle_create_watcher},
    {"GetWatcherEvents", handle_get_watcher_events},
    {"RemoveWatcher", handle_remove_watcher},
    {0},
};
