/* For log_json.c, which the guest's agent does without. */
#pragma once

/* `message` is printable. */
typedef void log_writer(const char *level, const char *message);

void log_set_writer(log_writer *write);
