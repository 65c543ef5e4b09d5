/* A guest's files as E2B's clients see them. Each result is a new reference. */
#pragma once

#include "base/json.h"
#include "wire/watches.h"

/* Of the extended attributes that hold a file's metadata. */
#define METADATA_ATTRIBUTE_PREFIX "user.e2b."

json_t *entry_render(const struct file_info *info);
/* What an upload tells of a file. */
json_t *entry_render_written(const struct file_info *info);
/* Of any event but an overflow. */
json_t *entry_render_event(const struct file_event *event);
