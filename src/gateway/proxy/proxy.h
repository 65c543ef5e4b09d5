/*
 * Carries one flow's HTTP. Every request is parsed, judged and written afresh. Both calls run on
 * the flow's thread and return when it has ended; `unread` is what was already taken from the
 * guest.
 */
#pragma once

#include "base/buf.h"

struct flow;

/* HTTP/1.1, or HTTP/2 if `unread` starts with its preface. */
void proxy_plain(struct flow *flow, struct slice unread);
/* Answers the ClientHello as the flow's name, even if that is refused, so as to say why. */
void proxy_intercept(struct flow *flow, struct slice unread);
