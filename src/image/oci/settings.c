#include "image/oci/settings.h"

#include "base/text.h"

static const char *const keys[SETTING_COUNT] = {
    [SETTING_VARIABLE] = "env",          [SETTING_USER] = "user", [SETTING_WORKDIR] = "workdir",
    [SETTING_ENTRYPOINT] = "entrypoint", [SETTING_CMD] = "cmd",   [SETTING_SHELL] = "shell",
    [SETTING_TRIGGER] = "onbuild",
};

struct settings settings_new(void)
{
    return (struct settings){json_pack("{s{} ss ss s[] s[] s[] s[]}", keys[SETTING_VARIABLE],
                                       keys[SETTING_USER], "", keys[SETTING_WORKDIR], "",
                                       keys[SETTING_ENTRYPOINT], keys[SETTING_CMD],
                                       keys[SETTING_SHELL], keys[SETTING_TRIGGER])};
}

bool settings_add(struct settings *settings, enum setting setting, struct slice text,
                  struct error *err)
{
    settings->size += text.size;
    if (settings->size > SETTINGS_MAX_SIZE || ++settings->count > SETTINGS_MAX_TEXTS)
        return fail(err, ERR_LIMIT,
                    "an image's variables and commands are limited to %d texts and %d bytes",
                    SETTINGS_MAX_TEXTS, SETTINGS_MAX_SIZE);
    if (text.size && (memchr(text.data, 0, text.size) || !utf8_valid(text)))
        return fail(err, ERR_INVALID, "it holds a NUL, or is not UTF-8");

    autofree char *copy = must_strndup((const char *)text.data, text.size);
    json_t *present = json_object_get(settings->config, keys[setting]);
    if (json_is_array(present)) {
        json_array_append_new(present, json_string(copy));
    } else if (json_is_string(present)) {
        json_string_set(present, copy);
    } else {
        /* No program could look up a variable that lacks its name or its value. */
        char *equals = strchr(copy, '=');
        if (equals && equals != copy) {
            *equals = 0;
            json_object_set_new(present, copy, json_string(equals + 1));
        }
    }
    return true;
}

void settings_walk(const json_t *config,
                   void (*visit)(void *context, enum setting setting, const char *text),
                   void *context)
{
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
        json_t *present = json_object_get(config, keys[setting]);
        if (json_string_length(present))
            visit(context, setting, json_string_value(present));
        for (size_t i = 0; i < json_array_size(present); i++)
            visit(context, setting, json_string_value(json_array_get(present, i)));
        const char *name = NULL;
        json_t *value = NULL;
        json_object_foreach (present, name, value) {
            autofree char *variable = must_format("%s=%s", name, json_string_value(value));
            visit(context, setting, variable);
        }
    }
}
