#include "cli/serve_member.h"

#include "cli/serve_state.h"
#include "node/layout.h"
#include "store/workers.h"

#define PURGE_ADVICE "or destroy all that is in this one with `airlock serve --purge`"

enum {
    MEMBER_FORMAT = 1
};

static bool has_machines(int data)
{
    autoclose int folder = -1;
    autonames struct names machines = {0};
    struct error absent;
    return file_open(data, MACHINES_FOLDER, O_RDONLY | O_DIRECTORY | O_NOFOLLOW, &folder,
                     &absent) &&
           folder_list(folder, &machines, &absent) && machines.count;
}

bool member_check_folder(int data, bool for_worker, struct error *err)
{
    bool is_workers = file_exists(data, MEMBER_FILE);
    if (is_workers && !for_worker)
        return fail(
            err, ERR_PRECONDITION,
            "it is a cluster's worker's, not a single machine's: give that cluster's "
            "--database, --blobs and --join-token-file, choose another --state, " PURGE_ADVICE);
    if (for_worker && !is_workers && (file_exists(data, STATE_DATABASE_FILE) || has_machines(data)))
        return fail(
            err, ERR_PRECONDITION,
            "it holds a single machine's records, which `airlock cluster import` moves into "
            "a cluster. For a worker, choose another --state, " PURGE_ADVICE);
    return true;
}

bool member_claim_folder(int data, const struct cluster_keys *keys, char id[ID_SIZE],
                         struct error *err)
{
    /* Unlike the database's address and the join token, this root is the cluster's for good. */
    char cluster[DIGEST_SIZE];
    digest_bytes(cluster, text_slice(keys->peer_root.certificate));
    json_auto_t *member = NULL;
    if (!file_exists(data, MEMBER_FILE)) {
        id_new(id, WORKER_ID_PREFIX);
        member = json_pack("{si ss ss}", "format", MEMBER_FORMAT, "id", id, "cluster", cluster);
        return json_write_file(data, MEMBER_FILE, member, err);
    }
    if (!json_read_file(data, MEMBER_FILE, MEMBER_FORMAT, &member, err))
        return false;
    const char *kept_id = json_text_at(member, "id"), *owner = json_text_at(member, "cluster");
    if (!kept_id || !owner || !id_valid(kept_id, WORKER_ID_PREFIX))
        return fail(err, ERR_PRECONDITION, MEMBER_FILE " is damaged");
    text_copy(id, ID_SIZE, kept_id);
    return text_equal(owner, cluster) ||
           fail(err, ERR_PRECONDITION,
                "it belongs to a worker of another cluster: check --database, choose another "
                "--state, " PURGE_ADVICE);
}
