/* Threads for processes that may have very many. */
#pragma once

#include "base/error.h"

/* Call once, before the first thread: ignores SIGPIPE, and makes threads share their heaps. */
void threads_prepare(void);
/* Detached, and with a small stack. */
MUST_USE bool thread_start(void *(*run)(void *), void *argument, struct error *err);
