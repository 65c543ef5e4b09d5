/* POST /files: one file as the body, or any number as a form. Either may be compressed. */
#pragma once

#include "api/envd/call.h"

/*
 * The request has proved its right to `path`; if that is "", a form names its files. Responds and
 * returns true, or returns false with the call's `why`.
 */
MUST_USE bool envd_upload(struct envd_call *call, const char *path);
