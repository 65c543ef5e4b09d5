/* Makes image_info's `config`, and checks each text: in the imager, and again in the server. */
#pragma once

#include "base/json.h"

enum {
    SETTINGS_MAX_SIZE = 256 * KIB,
    SETTINGS_MAX_TEXTS = 4096,
};

enum setting {
    SETTING_VARIABLE, /* NAME=TEXT; the last of a name wins */
    SETTING_USER,
    SETTING_WORKDIR,
    SETTING_ENTRYPOINT, /* one argument */
    SETTING_CMD,        /* likewise */
    SETTING_SHELL,      /* likewise */
    SETTING_TRIGGER,    /* one ONBUILD instruction */
    SETTING_COUNT
};

struct settings {
    json_t *config; /* the caller's to free */
    size_t size, count;
};

struct settings settings_new(void);
MUST_USE bool settings_add(struct settings *settings, enum setting setting, struct slice text,
                           struct error *err);
/* Calls `visit` with each text of a finished `config`. */
void settings_walk(const json_t *config,
                   void (*visit)(void *context, enum setting setting, const char *text),
                   void *context);
