/* All that the lab has seen. A record is one packet, or all that one connection received. */
#pragma once

#include "base/buf.h"
#include "base/wait.h"
#include "verify/map.h"

#include <netinet/in.h>

/* Threads may share it. */
struct recorder;
struct record;

MUST_USE bool recorder_open(struct recorder **out, struct error *err);
void recorder_free(struct recorder *recorder);

enum place place_of(struct in_addr destination);
/* The record is the recorder's, and may be NULL; only recorder_extend has a use for it. */
struct record *recorder_add(struct recorder *recorder, enum place place, struct slice bytes);
void recorder_extend(struct recorder *recorder, struct record *record, struct slice bytes);
/* Says that something went unrecorded, after which the absence of a marker proves nothing. */
void recorder_spoil(struct recorder *recorder, const char *reason);
MUST_USE bool recorder_complete(struct recorder *recorder, struct error *err);

/* Whether one record from `places` holds `marker`, and also `companion` unless that is NULL. */
bool recorder_saw(struct recorder *recorder, enum place places, const char *marker,
                  const char *companion);
/* For one thread at a time. */
MUST_USE bool recorder_await(struct recorder *recorder, enum place places, const char *marker,
                             struct wait wait, struct error *err);
