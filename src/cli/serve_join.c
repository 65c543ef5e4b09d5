/* What a member needs of its cluster before its controller can start. */
#include "cli/serve_member.h"
#include "cli/serve_server.h"
#include "store/imports.h"

enum {
    BUCKET_CHECK_MS = 10 * 1000
};

static bool check_no_import(struct server *server, struct store *store, struct error *err)
{
    struct import_record import;
    autorollback struct transaction tx = {0};
    if (!store_begin(store, ACCESS_READ, &tx, err))
        return false;
    if (!store_get_import(&tx, &import, err))
        return err->kind == ERR_NOT_FOUND;
    if (import.completed_at)
        return true;
    server->awaited = "the end of `airlock cluster import`";
    return fail(err, ERR_UNAVAILABLE, "if that was interrupted, run it again");
}

static bool fetch_keys(struct server *server, struct error *err)
{
    const struct cluster_access *access = &server->options->cluster.access;
    struct store *store = NULL;
    /* An import makes the keys first, so a database that has none has no import either. */
    bool fetched = store_open(access->database, &store, err) &&
                   cluster_keys_open(store, access->join_token, -1, &server->keys, err) &&
                   check_no_import(server, store, err);
    store_close(store);
    if (fetched)
        server->cluster.keys = &server->keys;
    else
        cluster_keys_free(&server->keys);
    return fetched;
}

static bool describe_worker(struct server *server, struct error *err)
{
    const struct cluster_settings *settings = &server->options->cluster;
    struct cluster_options *cluster = &server->cluster;
    if (!member_claim_folder(server->state.data, &server->keys, server->node_id, err))
        return fail_wrap(err, "the state folder %s", server->options->state);
    cluster->name = settings->name;
    cluster->address = server->peer_address;
    cluster->peer_listener = server->peer.fd;
    cluster->lease_ms = settings->lease_ms;
    return cluster_peer_address(settings, server->peer.bound, server->peer_address, err) &&
           event_open(&cluster->fenced_event, err);
}

bool server_join(struct server *server, struct error *err)
{
    const struct cluster_settings *settings = &server->options->cluster;
    struct cluster_options *cluster = &server->cluster;
    server->awaited = "the database";
    if (!cluster->keys &&
        (!fetch_keys(server, err) || (is_worker(settings) && !describe_worker(server, err)) ||
         !bucket_open(settings->access.blobs, server->keys.bucket, &cluster->bucket, err)))
        return false;
    server->awaited = "the bucket";
    return bucket_check(cluster->bucket,
                        wait_within(wait_until_canceled(server->signals), BUCKET_CHECK_MS), err);
}

void server_forget_cluster(struct server *server)
{
    bucket_close(server->cluster.bucket);
    cluster_keys_free(&server->keys);
    fd_drop(&server->cluster.fenced_event);
}
