/* What the host's file requests have in common. Each step ends after TRANSFER_STALL_MS. */
#pragma once

#include "wire/files_decode.h"

/* Starts a request's frame in the empty `out`. */
MUST_USE bool files_begin(struct buf *out, uint16_t type, const struct file_place *place,
                          struct error *err);
MUST_USE bool files_put_path(struct buf *out, uint16_t tag, const char *path, struct error *err);
/* Ends that frame, and sends it. */
MUST_USE bool files_send(int fd, struct buf *request, struct wait wait, struct error *err);
/* Waits for bytes. Unlike a read, it heeds `wait` even if the guest never lets the socket run dry.
 */
MUST_USE bool files_await(int fd, struct wait wait, struct error *err);
MUST_USE bool files_receive(int fd, struct wire_inbox *inbox, struct wire_message *out,
                            struct wait wait, struct error *err);
/* The same, passing over FILE_BUSY. */
MUST_USE bool files_receive_news(int fd, struct wire_inbox *inbox, struct wire_message *out,
                                 struct wait wait, struct error *err);
/* A request whose whole answer is WIRE_OK. */
MUST_USE bool files_call(int fd, struct buf *request, struct wait wait, struct error *err);
/* Sends what upload_write has held back, and FILE_END. */
MUST_USE bool files_end_upload(struct upload *upload, struct wait wait, struct error *err);
/* One FILE_INFO, then the end of the answer. */
MUST_USE bool files_receive_info(int fd, struct wire_inbox *inbox,
                                 const struct file_visitor *visitor, struct wait wait,
                                 struct error *err);
