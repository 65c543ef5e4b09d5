#pragma once

#include "guest/loop.h"

/*
 * Takes the watch's descriptor, if it has one, and discards all that comes until the writers are
 * gone. What a command leaves running can then print without blocking or dying of SIGPIPE.
 */
void sink_take(struct watch *from);
