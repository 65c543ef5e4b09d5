#include "gateway/config.h"

#include "base/text.h"
#include "gateway/tls/interception.h"

#include <fcntl.h>

static void add_secret(struct config *config, const char *id, const char *value, json_t *hosts)
{
    config->secret[config->secret_count++] =
        (struct secret){must_strdup(id), must_strdup(value), json_incref(hosts)};
}

static bool has_value(const struct config *config, const char *value)
{
    for (size_t i = 0; i < config->secret_count; i++)
        if (text_equal(config->secret[i].value, value))
            return true;
    return false;
}

static bool read_secrets(struct config *config, json_t *secrets, const struct config *previous,
                         struct error *err)
{
    size_t room = json_object_size(secrets) + config->policy.part_count + CONFIG_MAX_RETIRED;
    config->secret = must_alloc(room * sizeof(*config->secret));
    const char *id = NULL;
    json_t *secret = NULL;
    json_object_foreach (secrets, id, secret) {
        const char *value = json_text_at(secret, "value");
        json_t *hosts = json_object_get(secret, "hosts");
        if (!value || !*value ||
            strlen(value) != json_string_length(json_object_get(secret, "value")) ||
            (hosts && !json_is_null(hosts) && !json_is_array(hosts)))
            return fail(err, ERR_INVALID, "the secret %s is malformed", id);
        add_secret(config, id, value, hosts);
    }
    /* No rule can name these: they are here to be masked. */
    for (size_t i = 0; i < config->policy.part_count; i++) {
        const struct part *part = &config->policy.part[i];
        if (part->text && part->masked)
            add_secret(config, "", part->text, NULL);
    }
    config->current_count = config->secret_count;
    room = config->current_count + CONFIG_MAX_RETIRED;
    for (size_t i = 0; previous && i < previous->secret_count && config->secret_count < room; i++) {
        const struct secret *old = &previous->secret[i];
        if (!has_value(config, old->value))
            add_secret(config, old->id, old->value, NULL);
    }
    return true;
}

bool config_parse(struct slice document, int dialler, int roots, const struct config *previous,
                  struct config **out, struct error *err)
{
    autoconfig struct config *config = must_alloc(sizeof(*config));
    config->holders = 1;
    config->dialler = -1;
    json_auto_t *json = NULL;
    /* The parser's own message would quote the text, which may be a secret. */
    if (!json_parse(document, &json, err) || !json_is_object(json))
        return fail(err, ERR_INVALID, "the configuration is not a JSON object");
    const json_t *policy = json_object_get(json, "policy");
    if (!policy_parse(json_is_null(policy) ? NULL : policy, &config->policy, NULL, err) ||
        !bounds_parse(json_object_get(json, "bounds"), &config->bounds, NULL, err) ||
        !read_secrets(config, json_object_get(json, "secrets"), previous, err))
        return false;
    if (dialler >= 0 && (config->dialler = fcntl(dialler, F_DUPFD_CLOEXEC, 0)) < 0)
        return fail_errno(err, "keep the dialler's channel");

    const json_t *given = json_object_get(json, "authority");
    struct identity authority = {(char *)json_text_at(given, "certificate"),
                                 (char *)json_text_at(given, "key")};
    if (authority.certificate && authority.key && roots >= 0)
        config->interception = interception_new(&authority, roots);
    *out = pointer_move(&config);
    return true;
}

struct config *config_hold(struct config *config)
{
    config->holders++;
    return config;
}

void config_drop(struct config **held)
{
    struct config *config = pointer_move(held);
    if (!config || --config->holders)
        return;
    for (size_t i = 0; i < config->secret_count; i++) {
        struct secret *secret = &config->secret[i];
        explicit_bzero(secret->value, strlen(secret->value));
        free(secret->value);
        free(secret->id);
        json_decref(secret->hosts);
    }
    free(config->secret);
    policy_free(&config->policy);
    bounds_free(&config->bounds);
    if (config->interception)
        interception_free(config->interception);
    fd_drop(&config->dialler);
    free(config);
}

const char *config_secret(const struct config *config, const char *id, const char *host)
{
    for (size_t i = 0; i < config->current_count; i++) {
        const struct secret *secret = &config->secret[i];
        if (text_equal(secret->id, id))
            return secret_may_go_to(secret->hosts, host) ? secret->value : NULL;
    }
    return NULL;
}

struct judgement config_judge(const struct config *config, const struct target *target)
{
    return bounds_judge_connection(&config->bounds, &config->policy, target);
}
