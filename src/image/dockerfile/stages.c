#include "base/text.h"
#include "image/dockerfile/parser.h"
#include "image/dockerfile/quoting.h"
#include "image/oci/reference.h"
#include "image/plan/plan.h"

#include <ctype.h>
#include <strings.h>

#define TEMPLATE_PREFIX "template:"

void stages_free(struct parser *parser)
{
    for (struct stage *stage = parser->stage; stage < parser->stage + parser->stage_count;
         stage++) {
        free(stage->name);
        json_decref(stage->steps);
        json_decref(stage->variables);
    }
}

/* The last of this name. */
static struct stage *find_stage(struct parser *parser, const char *name)
{
    for (size_t i = parser->stage_count; i-- > 0;)
        if (parser->stage[i].name && strcasecmp(parser->stage[i].name, name) == 0)
            return &parser->stage[i];
    return NULL;
}

static bool add_stage(struct parser *parser, struct stage **out)
{
    if (parser->stage_count == STAGES_MAX)
        return fail(parser->err, ERR_LIMIT, "a Dockerfile has at most %d stages", STAGES_MAX);
    *out = &parser->stage[parser->stage_count++];
    **out = (struct stage){
        .steps = json_array(), .variables = json_object(), .line = parser->instruction.line};
    return true;
}

static bool set_origin(json_t *step, const char *name, struct error *err)
{
    struct image_reference reference;
    if (text_equal(name, "scratch"))
        return true;
    if (!*name)
        return fail(err, ERR_INVALID, "the image's name is empty. Is an ARG without its value?");
    bool is_template = text_starts(name, TEMPLATE_PREFIX);
    if (!is_template && !image_reference_parse(name, &reference, err))
        return false;
    json_object_set_new(step, is_template ? "template" : "image",
                        json_string(is_template ? name + strlen(TEMPLATE_PREFIX) : name));
    return true;
}

static bool inherit(struct parser *parser, struct stage *stage, const struct stage *parent)
{
    /* The values are shared, and the names copied. */
    for (void *at = json_object_iter(parent->variables); at;
         at = json_object_iter_next(parent->variables, at))
        if (!count_filled(parser, json_object_iter_key_len(at)))
            return false;
    json_object_update(stage->variables, parent->variables);
    stage->has_entrypoint = parent->has_entrypoint;
    stage->has_cmd = parent->has_cmd;
    stage->fault = parent->fault;
    if (parent->fault.kind)
        stage->line = parent->line;
    return true;
}

static bool is_stage_name(const char *name)
{
    for (const char *at = name; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr("-_.", *at))
            return false;
    return isalpha((unsigned char)*name);
}

static bool is_our_platform(const char *platform)
{
    static const char *const spellings[] = {"linux/amd64", "linux/amd64/v1", "linux/x86_64",
                                            "amd64", "linux"};
    for (size_t i = 0; i < COUNT_OF(spellings); i++)
        if (strcasecmp(platform, spellings[i]) == 0)
            return true;
    return false;
}

/* The same however "AS" is written. */
static json_t *from_label(const char *origin, const char *stage_name)
{
    autofree char *whole =
        must_format("FROM %s%s%s", origin, stage_name ? " AS " : "", stage_name ? stage_name : "");
    char label[PLAN_LABEL_MAX];
    text_printable(label, sizeof(label), whole, strlen(whole));
    return json_string(label);
}

bool parse_from(struct parser *parser)
{
    autonames struct names words = {0};
    arguments_split(parser->arguments, parser->reader.escape, &words);
    if (words.count != 1 && (words.count != 3 || strcasecmp(words.name[1], "AS") != 0))
        return fail(parser->err, ERR_INVALID, "FROM takes an image, and then maybe AS and a name");
    const char *name = words.count == 3 ? words.name[2] : NULL;
    if (name && !is_stage_name(name))
        return fail(
            parser->err, ERR_INVALID,
            "a stage's name is a letter and then letters, digits, '.', '_' and '-', not '%s'",
            name);
    autobuf struct buf origin = {0}, platform = {0};
    const char *flag = json_text_at(parser->flags, "platform");
    if (!expand_global(parser, words.name[0], &origin) ||
        !expand_global(parser, flag ? flag : "linux/amd64", &platform))
        return false;

    const struct stage *parent = find_stage(parser, buf_text(&origin));
    if (!add_stage(parser, &parser->current))
        return false;
    struct stage *stage = parser->current;
    stage->name = name ? must_strdup(name) : NULL;
    json_t *step =
        json_pack("{s:s,s:o}", "do", "from", "label", from_label(buf_text(&origin), name));
    if (parent)
        json_object_set_new(step, "stage", json_integer(parent - parser->stage));
    else if (set_origin(step, buf_text(&origin), &stage->fault) &&
             !is_our_platform(buf_text(&platform)))
        error_set(&stage->fault, ERR_UNSUPPORTED, "sandboxes run linux/amd64, not '%s'",
                  buf_text(&platform));
    return add_step(parser, stage, step) && (!parent || inherit(parser, stage, parent));
}

/* Those that a COPY made for an image have no number in the Dockerfile. */
static bool is_for_copy(const struct stage *stage)
{
    return stage->name && !is_stage_name(stage->name);
}

static struct stage *find_numbered_stage(struct parser *parser, uint64_t number)
{
    for (struct stage *stage = parser->stage; stage < parser->stage + parser->stage_count; stage++)
        if (!is_for_copy(stage) && number-- == 0)
            return stage;
    return NULL;
}

bool stage_for_copy(struct parser *parser, const char *name, size_t *out)
{
    uint64_t number = 0;
    bool is_number = text_to_number(name, UINT64_MAX, &number);
    autofree char *own_name = must_format("=%s", name);
    struct stage *stage =
        is_number ? find_numbered_stage(parser, number) : find_stage(parser, name);
    if (stage == parser->current || (is_number && !stage))
        return fail(parser->err, ERR_INVALID, "--from=%s is not an earlier stage", name);
    if (!stage && !(stage = find_stage(parser, own_name))) {
        if (!add_stage(parser, &stage))
            return false;
        stage->name = pointer_move(&own_name);
        json_t *step = json_pack("{s:s,s:o}", "do", "from", "label", from_label(name, NULL));
        set_origin(step, name, &stage->fault);
        if (!add_step(parser, stage, step))
            return false;
    }
    *out = (size_t)(stage - parser->stage);
    return true;
}

struct linking {
    struct parser *parser;
    json_t *steps;
    json_int_t number[STAGES_MAX]; /* in the plan, plus one; 0 until it is there */
    json_int_t count;
    size_t *line;
};

/* Adds what the stage needs, and then the stage. */
static bool link_stage(struct linking *linking, size_t index)
{
    struct parser *parser = linking->parser;
    const struct stage *stage = &parser->stage[index];
    if (linking->number[index])
        return true;
    *linking->line = stage->line;
    if (is_for_copy(stage) && find_stage(parser, stage->name + 1))
        return fail(parser->err, ERR_INVALID, "--from=%s is not an earlier stage", stage->name + 1);
    if (stage->fault.kind) {
        *parser->err = stage->fault;
        return false;
    }
    for (size_t i = 0; i < json_array_size(stage->steps); i++) {
        json_t *other = json_object_get(json_array_get(stage->steps, i), "stage");
        if (!other)
            continue;
        if (!link_stage(linking, (size_t)json_integer_value(other)))
            return false;
        json_integer_set(other, linking->number[json_integer_value(other)] - 1);
    }
    json_array_extend(linking->steps, stage->steps);
    linking->number[index] = ++linking->count;
    return true;
}

bool stages_link(struct parser *parser, struct dockerfile *out, size_t *line)
{
    const char *name = parser->options->target;
    const struct stage *target = name ? find_stage(parser, name) : parser->current;
    *line = 0;
    if (!parser->current)
        return fail(parser->err, ERR_INVALID, "it has no FROM");
    if (!target || is_for_copy(target))
        return fail(parser->err, ERR_INVALID, "it has no stage named '%s'", name);
    struct linking linking = {parser, out->steps, .line = line};
    if (!link_stage(&linking, (size_t)(target - parser->stage)))
        return false;
    *line = 0;
    out->has_command = target->has_entrypoint || target->has_cmd;
    return json_array_size(out->steps) <= PLAN_MAX_STEPS ||
           fail(parser->err, ERR_LIMIT, "a build has at most %d steps", PLAN_MAX_STEPS);
}
