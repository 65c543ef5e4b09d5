/* Checks each message about files from an agent. No I/O. Results point into the message. */
#pragma once

#include "wire/files_messages.h"

/* As agent_decode_reply, with the refusals that files.h names. */
MUST_USE bool files_decode_reply(const struct wire_message *message, struct error *err);
/* True if the message has this type. Otherwise `err` is the agent's refusal, or ERR_PROTOCOL. */
MUST_USE bool files_decode_type(const struct wire_message *message, uint16_t type,
                                struct error *err);
/* From the fields of a message of any type. */
MUST_USE bool files_decode_info(const struct wire_message *message, struct file_info *out,
                                struct error *err);
MUST_USE bool files_decode_opened(const struct wire_message *message,
                                  const struct download_request *request, struct download *out,
                                  struct error *err);
/* Takes the chunk, or the end, from what the download may still bring. */
MUST_USE bool files_decode_progress(const struct wire_message *message, struct download *download,
                                    struct error *err);
