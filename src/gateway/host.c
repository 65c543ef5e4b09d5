#include "gateway/host.h"

#include "base/text.h"

#include <arpa/inet.h>
#include <ctype.h>

/* As a C string in lower case, without one trailing dot. */
static bool copy_folded(char out[HOST_SIZE], struct slice text)
{
    if (text.size && text.data[text.size - 1] == '.')
        text.size--;
    if (!text.size || text.size >= HOST_SIZE)
        return false;
    for (size_t i = 0; i < text.size; i++) {
        if (!isgraph(text.data[i]))
            return false;
        out[i] = (char)tolower(text.data[i]);
    }
    out[text.size] = 0;
    return true;
}

static bool is_number(const char *label)
{
    bool hex = text_starts(label, "0x");
    const char *digits = hex ? label + 2 : label;
    return !digits[strspn(digits, hex ? "0123456789abcdef" : "0123456789")];
}

static bool labels_valid(const char *label)
{
    for (;;) {
        size_t size = strspn(label, "abcdefghijklmnopqrstuvwxyz0123456789-_");
        if (!size || size > HOST_MAX_LABEL)
            return false;
        if (label[size] != '.')
            return !label[size] && !is_number(label);
        label += size + 1;
    }
}

bool name_normalise(char out[HOST_SIZE], struct slice text)
{
    return copy_folded(out, text) && labels_valid(out);
}

bool pattern_normalise(char out[HOST_SIZE], struct slice text)
{
    return copy_folded(out, text) && labels_valid(text_starts(out, "*.") ? out + 2 : out);
}

bool pattern_matches(const char *pattern, const char *name)
{
    if (pattern[0] != '*')
        return text_equal(pattern, name);
    size_t suffix = strlen(pattern + 1), size = strlen(name);
    return size > suffix && text_equal(name + size - suffix, pattern + 1);
}

bool host_parse(struct slice text, struct host *out)
{
    *out = (struct host){0};
    if (!copy_folded(out->text, text))
        return false;
    if (labels_valid(out->text))
        return true;
    struct in_addr ipv4;
    if (inet_aton(out->text, &ipv4))
        out->address = address_from_ipv4(&ipv4);
    else if (!address_parse(out->text, &out->address))
        return false;
    out->is_address = true;
    address_format(out->text, &out->address);
    return true;
}

bool host_parse_authority(struct slice text, struct host *out, uint16_t *port)
{
    char copy[HOST_SIZE + sizeof(".:65535")];
    if (!text.size || text.size >= sizeof(copy) || memchr(text.data, 0, text.size))
        return false;
    memcpy(copy, text.data, text.size);
    copy[text.size] = 0;

    bool bracketed = copy[0] == '[';
    struct slice host = {(uint8_t *)copy + bracketed,
                         strcspn(copy + bracketed, bracketed ? "]" : ":")};
    const char *rest = (const char *)host.data + host.size;
    if (bracketed && (*rest++ != ']' || !memchr(host.data, ':', host.size)))
        return false;
    uint64_t number = 0;
    if (*rest && (*rest != ':' || !text_to_number(rest + 1, UINT16_MAX, &number) || !number))
        return false;
    *port = (uint16_t)number;
    return host_parse(host, out);
}
