/* The names that completion gets from a server. */
#pragma once

#include "cli/completion_find.h"

/* Adds what `offers` wants. Starts no server, says nothing, and ends the program if one is slow. */
void completion_add_names(struct offers *offers);
