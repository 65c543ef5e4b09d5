/* What the file routes have in common. */
#pragma once

#include "api/native/call.h"
#include "api/native/file_keys.h"
#include "control/visit.h"

#define BYTES_MEDIA_TYPE "application/octet-stream"

/* A required guest path. */
MUST_USE bool field_path(const json_t *object, const char *name, const char **out,
                         struct problem *problem);
/* Connects to the call's sandbox. */
MUST_USE bool files_visit(struct call *call, struct visit *out);
/* An empty user is the template's too. */
struct file_place files_place(const struct visit *visit, const char *path, const char *user);
/* Takes over `request`, which is what a repeat has to equal. */
MUST_USE bool files_take_turn(struct call *call, json_t *request, struct file_turn *out);
/* For what must not happen twice: it goes on if the client leaves, so that a retry is a replay. */
struct wait files_unbroken_wait(void);
/* After a call of wire/files.h has failed. Always false. */
bool files_failed(struct call *call, const struct visit *visit);
/* The second half of that: adds the details, to what has been through visit_failed. */
bool files_refused(struct call *call);
/* A file_visitor's function, which appends a FileInfo to the array. */
void files_add_entry(void *array, const struct file_info *info);

/* file_writes.c */
handler write_file, write_files;
/* file_streams.c */
handler read_file, get_content, put_content, get_archive, put_archive;
