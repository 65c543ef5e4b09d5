/* The signals that ask a program to end, as a descriptor to wait on. */
#pragma once

#include "base/wait.h"

/* From here on they end no process, and blocking calls fail with EINTR. It may be called again. */
MUST_USE bool interrupts_catch(struct error *err);
/* For a forked child: nor do those of its parent cancel its waits. */
void interrupts_ignore(void);
/* Readable while a signal is waiting; -1 before interrupts_catch. */
int interrupts_fd(void);
/* From now on that is `fd` for this thread, whose waits are then canceled by it; -1 for never. */
void interrupts_redirect(int fd);
/* As wait_for, but that descriptor cancels it. */
struct wait wait_interruptibly(int64_t timeout_ms);
/* The next waiting signal, or 0. */
int interrupts_take(void);
/* Reports `err`, unless a signal caused it. Returns the signal's exit status, or `status`. */
int interrupts_exit_status(const struct error *err, int status);
