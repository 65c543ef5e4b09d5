#include "control/teams/names.h"

#include "base/text.h"
#include "control/refusal.h"
#include "control/teams/teams.h"

#define SPACES " \t\r\n"

bool name_fold(const char *text, char *out, size_t size)
{
    text += strspn(text, SPACES);
    size_t length = strlen(text);
    while (length && strchr(SPACES, text[length - 1]))
        length--;
    out[0] = '\0';
    if (length >= size || !utf8_valid(text_slice(text)))
        return false;
    for (size_t i = 0; i < length; i++)
        out[i] = (char)(text[i] >= 'A' && text[i] <= 'Z' ? text[i] - 'A' + 'a' : text[i]);
    out[length] = '\0';
    return true;
}

/* With no underscore, a name is never taken for an id. */
bool org_name_parse(const char *text, char out[ORG_NAME_MAX + 1], struct refusal *why)
{
    return (name_fold(text, out, ORG_NAME_MAX + 1) && out[0] && out[0] != '-' &&
            !out[strspn(out, "abcdefghijklmnopqrstuvwxyz0123456789-")]) ||
           refuse_field(why, "name",
                        "an organisation's name has 1 to %d letters, digits and hyphens, and does "
                        "not start with a hyphen",
                        ORG_NAME_MAX);
}

static bool is_printable(const char *text)
{
    char shown[EMAIL_MAX + 1];
    text_printable(shown, sizeof(shown), text, strlen(text));
    return text_equal(shown, text);
}

bool email_parse(const char *text, char out[EMAIL_MAX + 1], struct refusal *why)
{
    const char *at = name_fold(text, out, EMAIL_MAX + 1) ? strchr(out, '@') : NULL;
    return (at && at != out && at[1] && !strchr(at + 1, '@') && !strpbrk(out, " <>,") &&
            is_printable(out)) ||
           refuse_field(why, "email",
                        "email must be an address such as ada@example.com, of at most %d bytes",
                        EMAIL_MAX);
}

bool key_name_check(const char *name, struct refusal *why)
{
    return (name[strspn(name, SPACES)] && strlen(name) <= KEY_NAME_MAX && is_printable(name)) ||
           refuse_field(why, "name", "a key's name has 1 to %d bytes, and no control characters",
                        KEY_NAME_MAX);
}

bool password_check(const char *password, struct refusal *why)
{
    size_t size = strlen(password);
    return (size >= PASSWORD_MIN && size <= PASSWORD_MAX && utf8_valid(text_slice(password))) ||
           refuse_field(why, "password", "a password has %d to %d bytes of UTF-8", PASSWORD_MIN,
                        PASSWORD_MAX);
}
