/* `airlock serve --purge`. */
#include "cli/serve_server.h"

static bool end_jails(struct server *server, const struct names *ids, struct error *err)
{
    for (size_t i = 0; i < ids->count; i++)
        if (!launcher_end(&server->launcher, ids->name[i], err))
            return false;
    return true;
}

bool serve_purge(const struct serve_options *options, struct error *err)
{
    __attribute__((cleanup(server_close))) struct server server = SERVER_CLOSED(options);
    autonames struct names jails = {0};
    autonames struct names files = {0};
    if (!file_exists(AT_FDCWD, options->state))
        return true;
    if (!state_remove_scratch(options->state, err))
        return false;
    if (!state_has(options->state, STATE_DATA_FOLDER) &&
        !state_has(options->state, STATE_JAILS_FOLDER))
        return true;
    server.state.operator_uid = options->owner;
    if (!state_open(options->state, &server.state, err) ||
        !folder_list(server.state.jails, &jails, err) ||
        (jails.count && !vmm_select(options->vmm, &server.vmm, err)) ||
        !server_give_up_root(&server, jails.count > 0, err) || !end_jails(&server, &jails, err) ||
        !folder_list(server.state.data, &files, err))
        return false;
    for (size_t i = 0; i < files.count; i++)
        if (!file_remove_tree(server.state.data, files.name[i], err))
            return false;
    return true;
}
