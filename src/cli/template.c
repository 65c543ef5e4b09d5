/* `airlock template`: the commands for the templates that a server has. */
#include "base/text.h"
#include "cli/cli.h"
#include "cli/group.h"
#include "cli/listing.h"
#include "cli/output.h"
#include "cli/template_job.h"
#include "cli/template_order.h"

#include <stdio.h>

#define TEMPLATES_PATH "/v1/templates"
#define DIGEST_PREFIX "sha256:"

enum {
    SHORT_DIGEST_SIZE = 12
};

static bool check_reference(const char *text, struct template_reference *out, struct error *err)
{
    return template_parse_reference(text, out, err) || fail_wrap(err, "'%s'", text);
}

static json_t *make_row(const json_t *variant)
{
    const char *reference = reply_text(variant, "reference");
    const char *digest = reply_text(variant, "content_hash");
    const json_t *resources = json_object_get(variant, "resources");
    size_t name_size = strcspn(reference, ":@");
    digest += text_starts(digest, DIGEST_PREFIX) ? strlen(DIGEST_PREFIX) : 0;
    return json_pack("[s%ss%oooo]", reference, name_size,
                     reference[name_size] == ':' ? reference + name_size + 1 : "", digest,
                     strnlen(digest, SHORT_DIGEST_SIZE), cell_bytes(variant, "artifact_size_bytes"),
                     cell_amount(resources, "vcpu", ""),
                     cell_amount(resources, "memory_mib", "MiB"), cell_age(variant, "built_at"));
}

static int list_main(int argc, char **argv)
{
    static const struct listing listing = {"NAME,TAG,DIGEST,SIZE,CPUS,MEMORY,BUILT", make_row,
                                           "reference"};
    const char *state = NULL;
    struct listing_options format = {0};
    const struct cli_option options[] = {
        {"json", 0, NULL, "print them in full, as a JSON array", .flag = &format.json},
        {"quiet", 'q', NULL, "print their references only", .flag = &format.quiet},
        STATE_OPTION(&state),
    };
    const struct cli_syntax syntax = {
        .command = "template ls",
        .about = "List templates: a line for each tag, and for each release that has none.",
        .options = options,
        .option_count = COUNT_OF(options),
    };
    int status = 0;
    if (!cli_parse(&syntax, argc, argv, NULL, &status))
        return status;

    autoclient struct client client = {0};
    json_auto_t *templates = json_array(), *variants = json_array();
    struct error err = {0};
    if (!endpoint_find(state, IF_ABSENT_FAIL, &client.endpoint, &err) ||
        !client_list(&client, TEMPLATES_PATH "?limit=100", templates, &err))
        return cli_fail(&err);
    for (size_t i = 0; i < json_array_size(templates); i++)
        json_array_extend(variants, json_object_get(json_array_get(templates, i), "variants"));
    listing_print(&listing, &format, format.json && !format.quiet ? templates : variants);
    return 0;
}

static bool call_on(struct client *client, const char *method, const char *reference,
                    const char *rest, json_t **out, struct error *err)
{
    struct template_reference parts;
    autofree char *path = item_path(TEMPLATES_PATH, reference, rest);
    return check_reference(reference, &parts, err) &&
           client_call(client, &(struct call){method, path}, out, err);
}

static int inspect_release_main(int argc, char **argv)
{
    const char *state = NULL;
    const struct cli_option options[] = {STATE_OPTION(&state)};
    const struct cli_syntax syntax = {
        .command = "template inspect",
        .operands = "TEMPLATE...",
        .about = "Show templates' digests, settings and provenance, as a JSON array.",
        .options = options,
        .option_count = COUNT_OF(options),
        .min_operands = 1,
    };
    autoarguments struct arguments operands = {0};
    int status = 0;
    if (!cli_parse(&syntax, argc, argv, &operands, &status))
        return status;

    autoclient struct client client = {0};
    json_auto_t *releases = json_array();
    struct error err = {0};
    if (!endpoint_find(state, IF_ABSENT_FAIL, &client.endpoint, &err))
        return cli_fail(&err);
    for (size_t i = 0; i < operands.count; i++) {
        json_t *release = NULL;
        if (call_on(&client, "GET", operands.item[i], "/release", &release, &err))
            json_array_append_new(releases, release);
        else
            status = cli_fail(&err);
    }
    output_json(releases);
    return status;
}

static int tag_main(int argc, char **argv)
{
    const char *state = NULL;
    const struct cli_option options[] = {STATE_OPTION(&state)};
    const struct cli_syntax syntax = {
        .command = "template tag",
        .operands = "SOURCE NAME[:TAG]",
        .about = "Give a template another name or tag. A tag that exists is moved.",
        .examples = "airlock template tag web:v2 web:stable",
        .options = options,
        .option_count = COUNT_OF(options),
        .min_operands = 2,
        .max_operands = 2,
    };
    autoarguments struct arguments operands = {0};
    int status = 0;
    if (!cli_parse(&syntax, argc, argv, &operands, &status))
        return status;
    struct template_reference source, target;
    struct error err = {0};
    if (!check_reference(operands.item[0], &source, &err) ||
        !check_reference(operands.item[1], &target, &err))
        return cli_misused(&syntax, err.text);
    if (!*target.tag)
        return cli_misused(&syntax, "the new name takes a tag, not a digest");

    autoclient struct client client = {0};
    autofree char *path = must_format(TEMPLATES_PATH "/%s/tags/%s", target.name, target.tag);
    json_auto_t *body = json_pack("{s:s}", "target", operands.item[0]), *reply = NULL;
    if (!endpoint_find(state, IF_ABSENT_FAIL, &client.endpoint, &err) ||
        !client_call(&client, &(struct call){"PUT", path, body}, &reply, &err))
        return cli_fail(&err);
    output_line(reply_text(reply, "reference"));
    return 0;
}

static int remove_main(int argc, char **argv)
{
    const char *state = NULL;
    bool force = false;
    const struct cli_option options[] = {
        {"force", 'f', NULL, "pass over those that do not exist", .flag = &force},
        STATE_OPTION(&state),
    };
    const struct cli_syntax syntax = {
        .command = "template rm",
        .operands = "TEMPLATE...",
        .about = "Remove NAME with all its tags, the one tag NAME:TAG, or the release\n"
                 "NAME@sha256:DIGEST. Sandboxes and checkpoints keep what they need.",
        .options = options,
        .option_count = COUNT_OF(options),
        .min_operands = 1,
    };
    autoarguments struct arguments operands = {0};
    int status = 0;
    if (!cli_parse(&syntax, argc, argv, &operands, &status))
        return status;

    autoclient struct client client = {0};
    struct error err = {0};
    if (!endpoint_find(state, IF_ABSENT_FAIL, &client.endpoint, &err))
        return cli_fail(&err);
    for (size_t i = 0; i < operands.count; i++) {
        if (call_on(&client, "DELETE", operands.item[i], "", NULL, &err))
            output_line(operands.item[i]);
        else if (!force || err.kind != ERR_NOT_FOUND)
            status = cli_fail(&err);
    }
    return status;
}

static int prune_main(int argc, char **argv)
{
    const char *state = NULL;
    bool cache = false, json = false;
    const struct cli_option options[] = {
        {"cache", 0, NULL, "also empty the build cache, and drop the uploads", .flag = &cache},
        {"json", 0, NULL, "print the figures as JSON", .flag = &json},
        STATE_OPTION(&state),
    };
    const struct cli_syntax syntax = {
        .command = "template prune",
        .about = "Remove the releases that have no tag. Sandboxes and checkpoints keep what\n"
                 "they need.",
        .options = options,
        .option_count = COUNT_OF(options),
    };
    int status = 0;
    if (!cli_parse(&syntax, argc, argv, NULL, &status))
        return status;

    autoclient struct client client = {0};
    json_auto_t *body = json_pack("{s:b}", "cache", cache), *reply = NULL;
    struct error err = {0};
    if (!endpoint_find(state, IF_ABSENT_FAIL, &client.endpoint, &err) ||
        !client_call(&client, &(struct call){"POST", TEMPLATES_PATH ":prune", body}, &reply, &err))
        return cli_fail(&err);
    json_auto_t *freed = cell_bytes(reply, "freed_bytes");
    json_int_t releases = json_integer_value(json_object_get(reply, "releases"));
    json_int_t entries = json_integer_value(json_object_get(reply, "cache_entries"));
    if (json)
        output_json(reply);
    else
        printf("Removed %" JSON_INTEGER_FORMAT " release%s and %" JSON_INTEGER_FORMAT
               " cache entr%s, and freed %s.\n",
               releases, releases == 1 ? "" : "s", entries, entries == 1 ? "y" : "ies",
               json_string_value(freed));
    return 0;
}

static json_t *make_build_row(const json_t *build)
{
    return json_pack("[ssooos]", reply_text(build, "job_id"), reply_text(build, "state"),
                     cell_amount(build, "steps_run", ""), cell_amount(build, "steps_cached", ""),
                     cell_age(build, "created_at"), reply_text(build, "error"));
}

static bool list_builds(const struct template_job *job, struct error *err)
{
    static const struct listing listing = {"JOB,STATE,RUN,CACHED,CREATED,ERROR", make_build_row};
    autofree char *builds = template_builds_path(job->name);
    autofree char *path = must_format("%s?limit=100", builds);
    json_auto_t *items = json_array();
    if (!client_list(job->client, path, items, err))
        return false;
    listing_print(&listing, &(struct listing_options){0}, items);
    return true;
}

static bool find_last_build(struct template_job *job, struct error *err)
{
    autofree char *builds = template_builds_path(job->name);
    autofree char *path = must_format("%s?limit=1", builds);
    json_auto_t *page = NULL;
    if (!client_get(job->client, path, &page, err))
        return false;
    const char *id = json_text_at(json_array_get(json_object_get(page, "data"), 0), "job_id");
    job->id = id ? must_strdup(id) : NULL;
    return id || fail(err, ERR_NOT_FOUND, "there has been no build of %s", job->name);
}

static int build_log_main(int argc, char **argv)
{
    const char *state = NULL;
    bool follow = false, list = false;
    const struct cli_option options[] = {
        {"follow", 'f', NULL, "go on until the build ends", .flag = &follow},
        {"list", 0, NULL, "list the template's builds instead", .flag = &list},
        STATE_OPTION(&state),
    };
    const struct cli_syntax syntax = {
        .command = "template logs",
        .operands = "NAME [JOB]",
        .about = "Show the log of a template's last build, or of the one with this id.",
        .options = options,
        .option_count = COUNT_OF(options),
        .min_operands = 1,
        .max_operands = 2,
    };
    autoarguments struct arguments operands = {0};
    int status = 0;
    if (!cli_parse(&syntax, argc, argv, &operands, &status))
        return status;
    struct template_reference parts;
    struct error err = {0};
    if (!check_reference(operands.item[0], &parts, &err))
        return cli_misused(&syntax, err.text);
    if (!text_equal(parts.name, operands.item[0]))
        return cli_misused(&syntax, "builds belong to a name: leave out the tag or digest");

    autoclient struct client client = {0};
    autotemplatejob struct template_job job = {&client, parts.name};
    job.id = operands.count > 1 ? must_strdup(operands.item[1]) : NULL;
    bool ok = endpoint_find(state, IF_ABSENT_FAIL, &client.endpoint, &err) &&
              (list ? list_builds(&job, &err)
                    : (job.id || find_last_build(&job, &err)) &&
                          template_job_show(&job, LOG_STDOUT, follow, &err));
    if (!ok)
        return cli_fail(&err);
    if (json_text_at(job.build, "error")) {
        autofree char *outcome = must_format("failed: %s", reply_text(job.build, "error"));
        output_line(outcome);
    }
    return 0;
}

int template_main(int argc, char **argv)
{
    static const struct subcommand subcommands[] = {
        {"build", template_build_main, "Make one from a Dockerfile or a recipe"},
        {"pull", template_pull_main, "Make one of a registry's image"},
        {"import", template_import_main, "Make one of an image in a file or a folder"},
        {"ls", list_main, "List templates", "list"},
        {"inspect", inspect_release_main, "Show templates in full, as JSON"},
        {"logs", build_log_main, "Show the log of a build"},
        {"tag", tag_main, "Give a template another name or tag"},
        {"rm", remove_main, "Remove templates or tags", "delete"},
        {"prune", prune_main, "Remove releases without a tag, or the build cache too"},
    };
    static const struct command_group group = {
        "template", "A template is what a sandbox starts from: its files, and what runs in it.",
        subcommands, COUNT_OF(subcommands)};
    return group_main(&group, argc, argv);
}
