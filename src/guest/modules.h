/* The kernel's modules: those that a boot needs, and the others, which load on demand. */
#pragma once

#include "base/error.h"

/* A link to the agent, which is a modprobe when it runs by this name. */
#define MODPROBE_PATH "/run/modprobe"

/* Loads and removes those in the initramfs. */
MUST_USE bool modules_load_first(struct error *err);
/* In the finished root: makes the device nodes, and mounts the disk of modules if there is one. */
MUST_USE bool modules_offer(struct error *err);

bool modprobe_is_called(const char *program);
int modprobe_main(int argc, char **argv);
