/* The threads that run builds. The records are their queue, which all workers share. */
#pragma once

#include "control/builds.h"

#define BUILD_CANCELED_TEXT "the build was canceled"

struct crew;

/* Also takes up the builds that an earlier server left unfinished. An API replica gets NULL. */
MUST_USE bool crew_start(struct control *control, struct crew **out, struct error *err);
/* Builds that it interrupts stay unfinished. `crew` may be NULL. */
void crew_stop(struct crew *crew);

/*
 * A build waits or was canceled, or this worker may take builds again: it soon looks at the records
 * of all. It never waits. `crew` may be NULL.
 */
void crew_hear(struct crew *crew);
