/*
 * A guest's file as the body of a response. False means that nothing was sent, and `why` has been
 * through visit_failed. A failure later on cuts the response off.
 */
#pragma once

#include "control/visit.h"
#include "http/exchange.h"

/* For a GET or HEAD: heeds its Range, unless it is for an archive. */
MUST_USE bool download_respond(struct http_exchange *exchange, const struct visit *visit,
                               const struct file_place *place, bool tar, const char *content_type,
                               struct refusal *why);
/* With status 200, whatever part was asked for. */
MUST_USE bool download_respond_part(struct http_exchange *exchange, const struct visit *visit,
                                    const struct file_place *place,
                                    const struct download_request *request,
                                    const char *content_type, struct refusal *why);
