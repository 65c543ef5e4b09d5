#include "api/native/build_dockerfile.h"

#include "base/text.h"
#include "image/dockerfile/dockerfile.h"

#define FILE_NAME "Dockerfile"

enum {
    TEXT_MAX_SIZE = 64 * KIB,
    FILLED_MAX_SIZE = MIB,
};

/* For what `source`, a step or a directive, asks that only the CLI can do. */
static bool leave_to_cli(const json_t *source, const char *what, struct problem *problem)
{
    return reject_field(problem, STATUS_BAD_REQUEST, "dockerfile",
                        FILE_NAME ":%" JSON_INTEGER_FORMAT ": %s needs `airlock template build`",
                        json_integer_value(json_object_get(source, "line")), what);
}

bool dockerfile_to_plan(const char *text, json_t **out, struct problem *problem)
{
    const struct dockerfile_options options = {FILE_NAME, .filled_max_size = FILLED_MAX_SIZE};
    autodockerfile struct dockerfile parsed = {0};
    struct error err;
    if (strlen(text) > TEXT_MAX_SIZE)
        return reject_field(problem, STATUS_BAD_REQUEST, "dockerfile",
                            "dockerfile has at most %d bytes", TEXT_MAX_SIZE);
    if (!dockerfile_parse(text_slice(text), &options, &parsed, &err))
        return reject_field(problem, STATUS_BAD_REQUEST, "dockerfile", "%s", err.text);
    if (json_object_size(parsed.directives))
        return leave_to_cli(json_object_iter_value(json_object_iter(parsed.directives)),
                            "an airlock- directive", problem);
    for (size_t i = 0; i < json_array_size(parsed.steps); i++)
        if (json_object_get(json_array_get(parsed.steps, i), "context"))
            return leave_to_cli(json_array_get(parsed.steps, i), "a copy from a folder", problem);
    if (parsed.has_command)
        json_array_append_new(parsed.steps, json_pack("{ss ss sb}", "do", "start", "label", "START",
                                                      "image_command", true));
    *out = json_pack("{ss sO}", "source", "dockerfile", "steps", parsed.steps);
    return true;
}
