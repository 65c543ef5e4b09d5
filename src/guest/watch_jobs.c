#include "guest/watch_jobs.h"

#include "wire/watches_messages.h"

#include <sys/prctl.h>

int watch_main(void)
{
    static struct worker worker = {.fd = STDIN_FILENO};
    autoinbox struct wire_inbox inbox = {0};
    struct wire_message request;
    struct error err = {0};
    prctl(PR_SET_NAME, LOOKOUT_PROGRAM);
    if (wire_read(worker.fd, &inbox, &request, wait_until_canceled(-1), &err) &&
        worker_become(&worker, &request, &err))
        (request.type == AGENT_CHANGES_ENABLE ? changes_job : watch_job)(&worker, &request, &err);
    worker_answer(&worker, &err);
    return EXIT_FAILURE;
}
