/* The threads that run builds, in the order in which those were accepted. */
#pragma once

#include "control/builds.h"

#define BUILD_CANCELED_TEXT "the build was canceled"

struct crew;

/* Also takes up the builds that an earlier server left unfinished. */
MUST_USE bool crew_start(struct control *control, struct crew **out, struct error *err);
/* Builds that it interrupts stay unfinished. `crew` may be NULL. */
void crew_stop(struct crew *crew);

void crew_add(struct crew *crew, const struct build *build);
/* Interrupts the build, if it runs. */
void crew_cancel(struct crew *crew, const char *build_id);
