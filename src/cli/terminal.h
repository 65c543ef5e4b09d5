/* The terminal on our standard input, while a guest's program has the use of it. */
#pragma once

#include "base/json.h"

/* Every key then reaches us as it is. A signal that ends or stops us undoes that first. */
MUST_USE bool terminal_take(struct error *err);
/* Does nothing unless it was taken. `unfinished`: the program had no chance to undo its modes. */
void terminal_release(bool unfinished);

/* A new {cols, rows}. */
json_t *terminal_size(void);
/* An event that a change of size raises; -1 before terminal_take. */
int terminal_resized_fd(void);
