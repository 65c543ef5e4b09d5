#pragma once

#include "base/error.h"

/* Turns the initramfs into the sandbox's system. `*listener` is where the host will connect. */
MUST_USE bool boot(int *listener, struct error *err);
