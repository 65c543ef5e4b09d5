#include "gateway/proxy/mask.h"

#include "base/base64.h"
#include "base/text.h"
#include "gateway/proxy/openings.h"
#include "http/head.h"

#include <ctype.h>

enum {
    STAR = '*',
    FIRST_NON_ASCII = 0x80,
    MAX_SIZE_PER_BYTE = sizeof("\\u0000") - 1,
    MAX_SPELLING_SIZE = sizeof("\\ud83d\\ude00"),
};

/* A set: which of '%' and '\' start an escape, and so never stand for themselves. */
enum escapes {
    ESCAPES_NONE = 0,
    ESCAPES_PERCENT = 1,
    ESCAPES_JSON = 2,
    ESCAPES_BOTH = 3,
};

struct mask {
    struct buf *forms;
    size_t form_count;
    struct openings openings;           /* the pairs of bytes that could begin a form */
    bool in_forms[FIRST_NON_ASCII + 1]; /* the last stands for all beyond ASCII */
    size_t reach;                       /* no way to write a form is longer */
};

static const char hex_digits[] = "0123456789abcdef";

/* The letter after the backslash, for a byte that JSON has one for; or 0. */
static uint8_t json_letter(uint8_t byte)
{
    static const char bytes[] = "\"\\/\b\f\n\r\t", letters[] = "\"\\/bfnrt";
    const char *found = byte ? strchr(bytes, byte) : NULL;
    return found ? (uint8_t)letters[found - bytes] : 0;
}

struct mask *mask_new(void)
{
    return must_alloc(sizeof(struct mask));
}

void mask_drop(struct mask **mask)
{
    if (!*mask)
        return;
    struct buf *forms = (*mask)->forms;
    for (size_t i = 0; i < (*mask)->form_count; i++) {
        explicit_bzero(forms[i].data, forms[i].size);
        buf_free(&forms[i]);
    }
    free(forms);
    free(pointer_move(mask));
}

static void add_openings(struct mask *mask, uint8_t first, uint8_t second)
{
    const uint8_t firsts[] = {first, first == ' ' ? '+' : first};
    const uint8_t seconds[] = {second, second == ' ' ? '+' : second, '%', '\\'};
    for (size_t i = 0; i < COUNT_OF(firsts); i++)
        for (size_t j = 0; j < COUNT_OF(seconds); j++)
            openings_add(&mask->openings, firsts[i], seconds[j]);
    openings_add(&mask->openings, '%', (uint8_t)hex_digits[first >> 4]);
    openings_add(&mask->openings, '%', (uint8_t)toupper(hex_digits[first >> 4]));
    openings_add(&mask->openings, '\\', 'u');
    openings_add(&mask->openings, '\\', json_letter(first));
}

static void add_form(struct mask *mask, struct slice form)
{
    for (size_t i = 0; i < mask->form_count; i++)
        if (mask->forms[i].size == form.size && !memcmp(mask->forms[i].data, form.data, form.size))
            return;
    mask->forms = must_realloc(mask->forms, (mask->form_count + 1) * sizeof(*mask->forms));
    mask->forms[mask->form_count] = (struct buf){0};
    buf_append(&mask->forms[mask->form_count++], form.data, form.size);
    add_openings(mask, form.data[0], form.data[1]);
    for (size_t i = 0; i < form.size; i++)
        mask->in_forms[MIN_OF(form.data[i], FIRST_NON_ASCII)] = true;
    mask->reach = MAX_OF(mask->reach, MAX_SIZE_PER_BYTE * form.size);
}

/* `offset` unknown bytes come first in the secret's first group of three. */
static void add_base64(struct mask *mask, struct slice secret, size_t offset)
{
    autobuf struct buf shifted = {0}, text = {0};
    buf_append(&shifted, "\0\0", offset);
    buf_append(&shifted, secret.data, secret.size);
    base64_encode(&text, buf_slice(&shifted));
    /* The digits that depend on the secret alone; and one more, if nothing follows the secret. */
    size_t start = (offset * 8 + 5) / 6, end = shifted.size * 8 / 6;
    size_t last_end = (shifted.size * 8 + 5) / 6;
    if (end - start < MASK_MIN_ENCODED_SIZE)
        return;
    for (int alphabet = 0; alphabet < 2; alphabet++) {
        add_form(mask, (struct slice){text.data + start, end - start});
        add_form(mask, (struct slice){text.data + start, last_end - start});
        for (size_t i = 0; i < text.size; i++)
            text.data[i] = text.data[i] == '+' ? '-' : text.data[i] == '/' ? '_' : text.data[i];
    }
}

static void add_secret(struct mask *mask, struct slice secret)
{
    add_form(mask, secret);
    for (size_t offset = 0; offset < 3; offset++)
        add_base64(mask, secret, offset);
}

void mask_add(struct mask *mask, struct slice secret)
{
    /* An origin never sees the white space around a header's value. */
    secret = http_trimmed((const char *)secret.data, secret.size);
    if (secret.size < MASK_MIN_SECRET_SIZE)
        return;
    add_secret(mask, secret);
    const uint8_t *space = memrchr(secret.data, ' ', secret.size);
    size_t word_size = space ? (size_t)(secret.data + secret.size - (space + 1)) : 0;
    if (word_size >= MASK_MIN_ENCODED_SIZE)
        add_secret(mask, (struct slice){space + 1, word_size});
}

/* One way to write the next `meaning` bytes of a form. */
struct spelling {
    uint8_t text[MAX_SPELLING_SIZE];
    size_t size;
    size_t meaning;
};

static void spell_hex(struct spelling *out, const char *prefix, uint32_t value, int digits)
{
    while (*prefix)
        out->text[out->size++] = (uint8_t)*prefix++;
    while (digits--)
        out->text[out->size++] = (uint8_t)hex_digits[value >> 4 * digits & 0xf];
}

static struct spelling spell_character(const uint8_t *utf8, size_t size)
{
    struct spelling spelling = {.meaning = size};
    uint32_t code = utf8[0] & 0xffu >> (size + 1);
    for (size_t i = 1; i < size; i++)
        code = code << 6 | (utf8[i] & 0x3f);
    if (code > 0xffff) {
        spell_hex(&spelling, "\\u", 0xd800 + ((code - 0x10000) >> 10), 4);
        code = 0xdc00 + (code & 0x3ff);
    }
    spell_hex(&spelling, "\\u", code, 4);
    return spelling;
}

/* The escapes that begin with `introducer` and stand for the start of `form`. */
static size_t spell(uint8_t introducer, struct slice form, struct spelling out[2])
{
    uint8_t byte = form.data[0];
    out[0] = (struct spelling){.meaning = 1};
    if (introducer == '%') {
        spell_hex(&out[0], "%", byte, 2);
        return 1;
    }
    spell_hex(&out[0], "\\u", byte, 4);
    size_t character_size = byte < 0x80 ? 0 : utf8_character_size(form.data, form.size);
    if (character_size)
        out[1] = spell_character(form.data, character_size);
    else if (json_letter(byte))
        out[1] = (struct spelling){{'\\', json_letter(byte)}, 2, 1};
    else
        return 1;
    return 2;
}

static bool starts_with_spelling(struct slice text, const struct spelling *spelling)
{
    if (text.size < spelling->size)
        return false;
    for (size_t i = 0; i < spelling->size; i++) {
        uint8_t byte = text.data[i];
        if (spelling->text[i] != (byte >= 'A' && byte <= 'F' ? tolower(byte) : byte))
            return false;
    }
    return true;
}

static void advance(struct slice *slice, size_t count)
{
    slice->data += count;
    slice->size -= count;
}

static bool take_escape(struct slice *form, struct slice *text)
{
    struct spelling spellings[2];
    for (size_t i = spell(text->data[0], *form, spellings); i-- > 0;)
        if (starts_with_spelling(*text, &spellings[i])) {
            advance(form, spellings[i].meaning);
            advance(text, spellings[i].size);
            return true;
        }
    return false;
}

/* Advances `text` over what matches, and adds to `met` each kind of escape that may have begun. */
static bool take_form(struct slice form, struct slice *text, enum escapes escapes,
                      enum escapes *met)
{
    while (form.size && text->size) {
        uint8_t byte = text->data[0];
        enum escapes kind = byte == '%' ? ESCAPES_PERCENT : byte == '\\' ? ESCAPES_JSON : 0;
        *met |= kind;
        if (kind & escapes) {
            if (!take_escape(&form, text))
                return false;
        } else if (byte == form.data[0] || (byte == '+' && form.data[0] == ' ')) {
            advance(&form, 1);
            advance(text, 1);
        } else {
            return false;
        }
    }
    return !form.size;
}

/* The size of the longest secret that `text` starts with, or 0. */
static size_t secret_at(const struct mask *mask, struct slice text)
{
    size_t longest = 0;
    for (size_t i = 0; i < mask->form_count; i++) {
        enum escapes met = ESCAPES_NONE;
        for (enum escapes escapes = ESCAPES_NONE; escapes <= ESCAPES_BOTH; escapes++) {
            struct slice rest = text;
            if (!(escapes & ~met) && take_form(buf_slice(&mask->forms[i]), &rest, escapes, &met))
                longest = MAX_OF(longest, text.size - rest.size);
        }
    }
    return longest;
}

/*
 * Masks the first `count` bytes of `data`; the rest is unchanged. A byte is overwritten only after
 * the search from it, so that secrets which overlap are all found.
 */
static void scan(const struct mask *mask, uint8_t *data, size_t size, size_t count, size_t *covered)
{
    size_t until = *covered;
    for (size_t at = 0; at < count;) {
        size_t next = openings_find(&mask->openings, data, MIN_OF(size, count + 1), at);
        next = MIN_OF(next, count);
        if (at < until)
            memset(data + at, STAR, MIN_OF(until, next) - at);
        if (next == count)
            break;
        size_t found = secret_at(mask, (struct slice){data + next, size - next});
        until = MAX_OF(until, next + found);
        if (next < until)
            data[next] = STAR;
        at = next + 1;
    }
    *covered = until > count ? until - count : 0;
}

void mask_in_place(const struct mask *mask, uint8_t *data, size_t size)
{
    size_t covered = 0;
    scan(mask, data, size, size, &covered);
}

void masker_free(struct masker *masker)
{
    buf_free(&masker->held);
    masker->covered = 0;
}

static bool may_be_in_secret(const struct mask *mask, uint8_t byte)
{
    return isalnum(byte) || (byte && strchr("%\\+/-_", byte)) ||
           mask->in_forms[MIN_OF(byte, FIRST_NON_ASCII)];
}

/*
 * The guest sees how much is held back. If that were only what does begin a secret, it could have
 * an origin send it guesses, and so learn the secret byte by byte.
 */
static size_t last_word_size(const struct mask *mask, struct slice text)
{
    size_t size = 0, limit = MIN_OF(text.size, mask->reach);
    while (size < limit && may_be_in_secret(mask, text.data[text.size - 1 - size]))
        size++;
    return size;
}

/* The text is masked where it ends up, and what must wait is then taken back. */
static void release(struct masker *masker, const struct mask *mask, struct slice piece, bool last,
                    struct buf *out)
{
    size_t start = out->size;
    buf_append(out, masker->held.data, masker->held.size);
    buf_append(out, piece.data, piece.size);
    uint8_t *text = out->data + start;
    size_t size = out->size - start;
    size_t count = size - (last ? 0 : last_word_size(mask, (struct slice){text, size}));
    scan(mask, text, size, count, &masker->covered);
    buf_clear(&masker->held);
    buf_append(&masker->held, text + count, size - count);
    out->size = start;
    buf_commit(out, count);
}

void masker_push(struct masker *masker, const struct mask *mask, struct slice piece,
                 struct buf *out)
{
    release(masker, mask, piece, false, out);
}

void masker_finish(struct masker *masker, const struct mask *mask, struct buf *out)
{
    release(masker, mask, (struct slice){0}, true, out);
}
