/* The agent: PID 1 of every guest. It builds the system, then serves the host's requests. */
#include "base/log.h"
#include "base/text.h"
#include "guest/activation.h"
#include "guest/boot.h"
#include "guest/build_requests.h"
#include "guest/file_requests.h"
#include "guest/follower.h"
#include "guest/modules.h"
#include "guest/process_table.h"
#include "guest/stats.h"
#include "guest/trust.h"
#include "guest/tunnel_requests.h"
#include "guest/watch_jobs.h"
#include "guest/watch_requests.h"

#include <stdio.h>
#include <sys/reboot.h>
#include <termios.h>

/* A handler answers at once, or sets the connection's conversation and answers later. */
static message_handler *const handlers[] = {
    [AGENT_ACTIVATE] = handle_activate, [AGENT_FREEZE] = handle_freeze,
    [AGENT_ATTACH] = handle_attach,     [AGENT_LIST] = handle_list,
    [AGENT_GET] = handle_get,           [AGENT_SIGNAL] = handle_signal,
    [AGENT_MEASURE] = handle_measure,   [AGENT_TRUST] = handle_trust,
    [AGENT_OUTPUT] = handle_output,     [AGENT_LIST_ALL] = handle_list,
};

static message_handler *find_handler(uint16_t type)
{
    if (type >= AGENT_BUILDS)
        return build_handler(type);
    if (type >= AGENT_TUNNELS)
        return tunnel_handler(type);
    if (type >= AGENT_WATCHES)
        return watch_handler(type);
    if (type >= AGENT_FILES)
        return file_handler(type);
    return type < COUNT_OF(handlers) ? handlers[type] : NULL;
}

static void dispatch(struct connection *connection, const struct wire_message *request)
{
    message_handler *handle = find_handler(request->type);
    if (handle) {
        handle(connection, request);
        return;
    }
    struct error err;
    error_set(&err, ERR_UNSUPPORTED, "this sandbox's agent (version %d) does not know request %u",
              AGENT_VERSION, request->type);
    connection_answer(connection, &err);
}

static bool run(struct error *err)
{
    int listener = -1;
    if (!boot(&listener, err) || !loop_open(err))
        return false;
    connections_start(listener, dispatch);
    return loop_run(err);
}

int main(int argc, char **argv)
{
    if (argc && text_equal(argv[0], LOOKOUT_PROGRAM))
        return watch_main();
    if (argc && modprobe_is_called(argv[0]))
        return modprobe_main(argc, argv);
    if (getpid() != 1) {
        fputs("Airlock's agent runs only as PID 1 of a guest\n", stderr);
        return EXIT_FAILURE;
    }
    struct error err;
    if (!run(&err))
        log_error("airlock agent: %s", err.text);
    tcdrain(STDERR_FILENO);
    /* The VMM takes a reboot as the end of the VM. */
    reboot(RB_AUTOBOOT);
    return EXIT_FAILURE;
}
