/* What the jobs of watch_jobs.h have in common. */
#pragma once

#include "guest/folder_tree.h"
#include "guest/worker.h"

/* Sets the tree's `fd`, and starts it. */
MUST_USE bool job_start_tree(const struct worker *worker, struct folder_tree *tree,
                             struct error *err);
/* Appends a whole answer to the worker's outbox. `context` is that of the trees. */
typedef void question_handler(void *context, const struct wire_message *question);
/* Sends the outbox and keeps the trees up to date, above all before each question. */
_Noreturn void job_serve(struct worker *worker, struct folder_tree *trees, size_t count,
                         question_handler *answer);
/* Exits if the agent has let go. */
void job_flush(struct worker *worker);
