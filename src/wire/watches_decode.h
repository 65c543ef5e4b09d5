/* Checks an agent's messages about watches and changes. No I/O. Results point into the message. */
#pragma once

#include "wire/watches_messages.h"

/* `info` is the room for the event's, if it has one. */
MUST_USE bool watch_decode_event(const struct wire_message *message, struct file_event *out,
                                 struct file_info *info, struct error *err);
MUST_USE bool watch_decode_change(const struct wire_message *message, struct file_change *out,
                                  struct error *err);
MUST_USE bool watch_decode_status(const struct wire_message *message, struct change_status *out,
                                  struct error *err);
