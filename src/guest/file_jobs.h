/* What a worker does for each file request. */
#pragma once

#include "guest/worker.h"

/* file_tree.c */
worker_job job_stat, job_list, job_make_folder, job_remove, job_rename;
/* Makes the folders that lead to `path`. */
MUST_USE bool make_parents(const char *path, struct error *err);
/* file_download.c */
worker_job job_download;
/* file_upload.c */
worker_job job_upload;
