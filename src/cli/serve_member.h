/*
 * Whose a data folder is. A node destroys every machine that its records do not name, so it must
 * never start with the records of another.
 */
#pragma once

#include "control/cluster/keys.h"

#define MEMBER_FILE "member.json"

/* Refuses a worker's folder to a single machine, and a single machine's to a worker. */
MUST_USE bool member_check_folder(int data, bool for_worker, struct error *err);
/* Gives the id of the worker whose folder this is, or makes one. Refuses another cluster's. */
MUST_USE bool member_claim_folder(int data, const struct cluster_keys *keys, char id[ID_SIZE],
                                  struct error *err);
