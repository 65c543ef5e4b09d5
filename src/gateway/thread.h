/* Threads for processes that may have very many. */
#pragma once

#include "base/error.h"

/* Call once, before the first thread: ignores SIGPIPE, and makes threads share their heaps. */
void threads_prepare(void);
/* Calls `run` at once, on a thread with a small stack that has nothing else to do. */
MUST_USE bool thread_start(void (*run)(void *), void *argument, struct error *err);
