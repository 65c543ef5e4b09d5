#include "image/oci/login.h"

#include "base/base64.h"
#include "base/text.h"
#include "http/url.h"
#include "image/oci/descriptor.h"

enum {
    MAX_QUOTED_SIZE = 160
};

void login_free(struct login *login)
{
    buf_wipe(&login->password);
    buf_wipe(&login->basic);
    buf_wipe(&login->authorization);
}

bool login_set(struct login *login, const char *username, const char *password, struct error *err)
{
    login_free(login);
    if (!*username && !*password)
        return true;
    if (strchr(username, ':'))
        return fail(err, ERR_INVALID, "a registry's user name cannot hold ':'");
    autowipe struct buf pair = {0};
    buf_printf(&pair, "%s:%s", username, password);
    buf_append_text(&login->password, password);
    buf_append_text(&login->basic, "Basic ");
    base64_encode(&login->basic, buf_slice(&pair));
    return true;
}

static bool repeats_credentials(const char *text, const struct buf *header)
{
    return header->size && strstr(text, strchr(buf_text(header), ' ') + 1);
}

/* The registry's own words, as " (WORDS)"; or nothing. */
static void quote(const struct login *login, const struct answer *answer, struct buf *out)
{
    json_auto_t *body = NULL;
    struct error not_json;
    if (!json_parse(buf_slice(&answer->complaint), &body, &not_json))
        return;
    const char *text = oci_text(json_array_get(json_object_get(body, "errors"), 0), "message");
    if (!*text)
        text = oci_text(body, "details");
    if (*text && !(login->password.size && strstr(text, buf_text(&login->password))) &&
        !repeats_credentials(text, &login->basic) &&
        !repeats_credentials(text, &login->authorization))
        buf_printf(out, " (%.*s)", MAX_QUOTED_SIZE, text);
}

bool login_explain(const struct login *login, const struct answer *answer,
                   const struct origin *from, struct error *err)
{
    autobuf struct buf said = {0};
    buf_printf(&said, "%s answered %ld", from->name, answer->status);
    quote(login, answer, &said);
    if (answer->retry_after_s > 0)
        buf_printf(&said, ", and asks to wait %ld s", answer->retry_after_s);
    const char *text = buf_text(&said);
    switch (answer->status) {
    case 401:
    case 403:
        return fail(err, ERR_DENIED, "%s: %s", text,
                    login->basic.size
                        ? "the login is wrong or may not pull this image, or there is no such image"
                        : "the image needs a login, or there is no such image");
    case 404:
        return fail(err, ERR_NOT_FOUND, "not found: %s", text);
    case 429:
        return fail(err, ERR_LIMIT, "%s: too many requests; try later%s", text,
                    login->basic.size ? "" : ", or with a login");
    case 400:
        if (!from->secure && strstr(buf_text(&answer->complaint), "HTTPS"))
            return fail(err, ERR_INVALID,
                        "%s: it speaks HTTPS, so leave it out of `serve --insecure-registry`",
                        text);
        break;
    default:
        break;
    }
    return fail(err, ERR_PROTOCOL, "%s", text);
}

static void add_parameter(struct buf *url, const char *name, const char *value)
{
    buf_printf(url, "%c%s=", strchr(buf_text(url), '?') ? '&' : '?', name);
    url_encode(url, value);
}

static bool locate_service(const struct challenge *challenge, const char *repository,
                           struct location *out, struct error *err)
{
    autobuf struct buf url = {0};
    buf_append(&url, challenge->realm, strcspn(challenge->realm, "#"));
    if (*challenge->service)
        add_parameter(&url, "service", challenge->service);
    autofree char *scopes = *challenge->scope ? must_strdup(challenge->scope)
                                              : must_format("repository:%s:pull", repository);
    char *rest = NULL;
    for (char *scope = strtok_r(scopes, " ", &rest); scope; scope = strtok_r(NULL, " ", &rest))
        add_parameter(&url, "scope", scope);
    return location_move(out, buf_text(&url), err);
}

static bool take_token(struct login *login, struct slice text, struct error *err)
{
    json_auto_t *reply = NULL;
    struct error would_quote_it;
    IGNORE(json_parse(text, &reply, &would_quote_it));
    const char *token = oci_text(reply, *oci_text(reply, "token") ? "token" : "access_token");
    size_t size = 0;
    while (token[size] > ' ' && token[size] <= '~')
        size++;
    if (!size || token[size] || size > LOGIN_MAX_TOKEN_SIZE)
        return fail(err, ERR_PROTOCOL, "its reply holds no token that a header can carry");
    buf_clear(&login->authorization);
    buf_printf(&login->authorization, "Bearer %s", token);
    return true;
}

static bool fetch_token(struct login *login, const struct requester *requester,
                        const struct location *service, struct tree_pulse pulse, struct error *err)
{
    if (!service->origin.secure && !requester->plain_http)
        return fail(err, ERR_DENIED, "it is on plain HTTP, at %s", service->origin.name);
    autowipe struct buf reply = {0};
    autoanswer struct answer answer = {0};
    struct origin from;
    const struct get get = {service, "application/json",
                            login->basic.size ? buf_text(&login->basic) : NULL,
                            &(struct body){&reply, .max_size = LOGIN_MAX_REPLY_SIZE}, pulse};
    return request_get(requester, &get, &answer, &from, err) &&
           (answer.status == 200 || login_explain(login, &answer, &from, err)) &&
           take_token(login, buf_slice(&reply), err);
}

bool login_answer(struct login *login, const struct requester *requester,
                  const struct answer *refusal, const struct origin *registry,
                  const char *repository, struct tree_pulse pulse, struct error *err)
{
    const struct challenge *challenge = &refusal->challenge;
    if (challenge->scheme == CHALLENGE_BEARER) {
        autolocation struct location service = {0};
        return (locate_service(challenge, repository, &service, err) &&
                fetch_token(login, requester, &service, pulse, err)) ||
               fail_wrap(err, "the registry's token service");
    }
    if (challenge->scheme == CHALLENGE_NONE)
        return fail(err, ERR_DENIED, "%s asks for a login, but by neither Basic nor Bearer",
                    registry->name);
    if (!login->basic.size)
        return login_explain(login, refusal, registry, err);
    buf_clear(&login->authorization);
    buf_append_text(&login->authorization, buf_text(&login->basic));
    return true;
}
