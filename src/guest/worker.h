/*
 * A worker is a child that serves one request with a user's rights, and may block. It is part of
 * the workload: it freezes with it, and the page cache that it fills is not charged to the agent.
 */
#pragma once

#include "base/draft.h"
#include "guest/accounts.h"
#include "guest/connection.h"
#include "wire/files_messages.h"

struct worker {
    int fd;            /* the connection; it blocks */
    struct buf outbox; /* append frames, then flush */
    struct account account;
    struct account_files names;
    struct draft *draft; /* the agent removes what a killed worker leaves here */
    int64_t spoke_at_ms; /* of the last flush */
};

/* Runs in the worker. Its result becomes the request's WIRE_OK or WIRE_ERROR. */
typedef bool worker_job(struct worker *worker, const struct wire_message *request,
                        struct error *err);

/* For a message_handler. The worker is killed when the host leaves, as after a restore. */
void worker_start(struct connection *connection, const struct wire_message *request,
                  worker_job *job);

/* The same, but the worker keeps the descriptor `lent` open. */
void worker_start_with(struct connection *connection, const struct wire_message *request,
                       worker_job *job, int lent);

/* The parts of that, for a child that outlives its connection. The child keeps only `kept_fd`. */
MUST_USE bool worker_fork(int kept_fd, pid_t *pid, struct error *err);
/* Takes on the rights of the request's USER; with PRIVILEGED, only its identity. */
MUST_USE bool worker_become(struct worker *worker, const struct wire_message *request,
                            struct error *err);

/* The rest is for jobs. */

/* The absolute, clean form of the request's path under `tag`. Free the result. */
MUST_USE bool worker_path(const struct worker *worker, const struct wire_message *request,
                          uint16_t tag, char **out, struct error *err);
/* Changes between root's rights and the user's. errno is kept. */
void worker_privilege(const struct worker *worker, bool raised);
MUST_USE bool worker_flush(struct worker *worker, struct error *err);
/* Sends `problem`, or WIRE_OK if that is NULL. An error from fail_errno gets its errno's kind. */
void worker_answer(struct worker *worker, const struct error *problem);
