/* What a worker tells the cluster of itself with each renewal. Fields are only ever added. */
#pragma once

#include "control/internal.h"

enum {
    REPORT_KEY_DIGITS = 12 /* a collision costs only a worse placement */
};

/* How a report names a blob, or a pool. */
struct report_key {
    char text[REPORT_KEY_DIGITS + 1];
};

struct report_key report_key_of_blob(const char *digest);
struct report_key report_key_of_spec(const struct machine_spec *spec);

json_t *report_make(struct control *control);

/* These read one, and take NULL for an empty one. `runtime` borrows from it. */
struct node_info report_node(const json_t *report);
struct node_usage report_usage(const json_t *report);
/* What its pools would give up too. */
int64_t report_free_mib(const json_t *report);
uint32_t report_pool_ready(const json_t *report, const struct machine_spec *spec);
/* The size that its `serve --pool` asks for. */
uint32_t report_flag_pool(const json_t *report);
bool report_has_blob(const json_t *report, const char *digest);
