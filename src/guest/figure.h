/* Numbers in the kernel's own files. */
#pragma once

#include "base/buf.h"

/* The number after `prefix` on one of the first lines; `otherwise` if there is none, as with "max".
 */
uint64_t figure_read(int dir, const char *name, const char *prefix, uint64_t otherwise);
