#include "gateway/proxy/credentials.h"

#include "base/base64.h"
#include "base/text.h"
#include "gateway/proxy/fields.h"

/* GitHub documents this name for tokens; other forges take any. */
#define DEFAULT_GIT_USERNAME "x-access-token"

static bool is_git_request(const char *target)
{
    static const char *const endings[] = {"/info/refs", "/git-upload-pack", "/git-receive-pack",
                                          "/git-upload-archive"};
    autofree char *path = must_strndup(target, strcspn(target, "?"));
    size_t size = strlen(path);
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (size >= strlen(endings[i]) && text_equal(path + size - strlen(endings[i]), endings[i]))
            return true;
    return strstr(path, "/info/lfs/") != NULL;
}

static void put_basic_pair(struct buf *out, const struct binding *binding, const char *secret)
{
    autobuf struct buf pair = {0};
    buf_printf(&pair, "%s:%s", binding->username ? binding->username : DEFAULT_GIT_USERNAME,
               secret);
    base64_encode(out, buf_slice(&pair));
}

static void put_template(struct buf *out, const char *template, const char *secret)
{
    for (const char *place = NULL; (place = strstr(template, TEMPLATE_PLACE));) {
        buf_append(out, template, (size_t)(place - template));
        buf_append_text(out, secret);
        template = place + strlen(TEMPLATE_PLACE);
    }
    buf_append_text(out, template);
}

static void put_value(struct buf *out, const struct credential *credential, const char *target)
{
    const struct binding *binding = credential->binding;
    enum scheme scheme = binding->scheme;
    if (scheme == SCHEME_AUTO)
        scheme = is_git_request(target) ? SCHEME_BASIC : SCHEME_BEARER;
    if (scheme == SCHEME_BASIC) {
        buf_append_text(out, "Basic ");
        put_basic_pair(out, binding, credential->secret);
    } else if (scheme == SCHEME_TEMPLATE) {
        put_template(out, binding->template, credential->secret);
    } else {
        buf_printf(out, "%s%s", scheme == SCHEME_BEARER ? "Bearer " : "", credential->secret);
    }
}

static bool has_controls(struct slice text)
{
    for (size_t i = 0; i < text.size; i++)
        if ((text.data[i] < ' ' && text.data[i] != '\t') || text.data[i] == 0x7f)
            return true;
    return false;
}

static bool set_header(struct http_headers *headers, const char *name, const struct buf *value,
                       const char *rule, struct error *err)
{
    /* Were they replaced instead, an echo of the secret would no longer be recognised. */
    if (has_controls(buf_slice(value)))
        return fail(err, ERR_INVALID,
                    "the secret of credential rule %s holds a control character, which a "
                    "header cannot carry",
                    rule);
    http_headers_remove(headers, name);
    http_headers_add(headers, text_slice(name), http_trimmed(buf_text(value), value->size));
    return true;
}

static bool join_parts(struct buf *out, const json_t *parts, const struct ruling *ruling)
{
    for (size_t i = 0; i < json_array_size(parts); i++) {
        const json_t *part = json_array_get(parts, i);
        const char *id = json_text_at(part, "secret");
        const char *text =
            id ? config_secret(ruling->config, id, ruling->host.text) : json_text_at(part, "text");
        if (!text)
            return false;
        buf_append_text(out, text);
    }
    return true;
}

static bool apply_header_rule(const struct ruling *ruling, struct http_headers *headers,
                              struct error *err)
{
    const char *host = json_text_at(ruling->header_rule, "host");
    const json_t *wanted = json_object_get(ruling->header_rule, "headers");
    for (size_t i = 0; i < json_array_size(wanted); i++) {
        const json_t *header = json_array_get(wanted, i);
        const char *name = json_text_at(header, "name");
        autowipe struct buf value = {0};
        if (!join_parts(&value, json_object_get(header, "value"), ruling))
            return fail(err, ERR_INVALID, "a part of the header %s for %s is not available", name,
                        host);
        if (!set_header(headers, name, &value, host, err))
            return false;
    }
    return true;
}

/* The guest's X_Team would reach some applications joined to our X-Team, or in its place. */
static void remove_lookalikes(struct http_headers *headers, const char *name)
{
    for (size_t i = 0; i < headers->count;) {
        if (!field_reads_as(headers->item[i].name, name)) {
            i++;
            continue;
        }
        autofree char *spelling = must_strdup(headers->item[i].name);
        http_headers_remove(headers, spelling);
    }
}

bool credentials_inject(const struct ruling *ruling, const char *target,
                        struct http_headers *headers, struct error *err)
{
    /* Before any is set, as the rules themselves may set both spellings. */
    const json_t *wanted = json_object_get(ruling->header_rule, "headers");
    for (size_t i = 0; i < json_array_size(wanted); i++)
        remove_lookalikes(headers, json_text_at(json_array_get(wanted, i), "name"));
    for (size_t i = 0; i < ruling->credential_count; i++)
        remove_lookalikes(headers, ruling->credential[i].binding->header_name);
    if (!apply_header_rule(ruling, headers, err))
        return false;
    for (size_t i = 0; i < ruling->credential_count; i++) {
        const struct binding *binding = ruling->credential[i].binding;
        autobuf struct buf value = {0};
        put_value(&value, &ruling->credential[i], target);
        if (!set_header(headers, binding->header_name, &value, binding->rule_id, err))
            return false;
    }
    return true;
}

/* The pair as it is sent counts as a secret too, since an echo may encode it once more. */
static void add_basic_pairs(struct mask *mask, const struct credential_rule *rule,
                            const struct secret *secret)
{
    for (size_t i = 0; i < rule->binding_count; i++) {
        const struct binding *binding = &rule->binding[i];
        if ((binding->scheme != SCHEME_BASIC && binding->scheme != SCHEME_AUTO) ||
            !text_equal(binding->reference_id, secret->id))
            continue;
        autobuf struct buf pair = {0};
        put_basic_pair(&pair, binding, secret->value);
        mask_add(mask, buf_slice(&pair));
    }
}

struct mask *credentials_mask(const struct config *config)
{
    struct mask *mask = mask_new();
    for (size_t i = 0; i < config->secret_count; i++) {
        mask_add(mask, text_slice(config->secret[i].value));
        for (size_t j = 0; j < config->policy.credential_count; j++)
            add_basic_pairs(mask, &config->policy.credential[j], &config->secret[i]);
    }
    return mask;
}
