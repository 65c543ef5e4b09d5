/*
 * One link to the memory of each base that an archive has named, so that the machines which arrive
 * later share that file, whether or not the base was ever on this node.
 */
#pragma once

#include "node/parts.h"

bool memory_id_valid(const char *base_id);
/* Offers the memory of a machine that is here. */
void memory_keep(const char *base_id, const char *machine_id);
/* As receive_memory and drop_memories in node.h. */
MUST_USE bool memory_receive(int machines, const char *base_id, const struct file_source *source,
                             struct error *err);
void memories_drop(bool short_of_room);
/* Gives a machine's folder its MEMORY_FILE. */
MUST_USE bool memory_share(const char *base_id, int folder, struct error *err);
