/* Describing a file, for files_decode_info on the host. */
#pragma once

#include "guest/worker.h"

#include <sys/stat.h>

/* Puts the fields into the frame that `out` has open. `status` is from lstat of the absolute path.
 */
void file_info_put(struct buf *out, const char *path, const struct stat *status,
                   const struct account_files *names);
/* Adds a FILE_INFO to the outbox. */
void file_info_send(struct worker *worker, const char *path, const struct stat *status);
/* The same, looking the file up first. */
MUST_USE bool file_info_report(struct worker *worker, const char *path, struct error *err);
/* Saturates. */
int64_t file_modified_ns(const struct stat *status);
/* As fail_errno, after looking for what should exist: a path through a file leads to nothing. */
bool path_missing(struct error *err, const char *action, const char *path);
