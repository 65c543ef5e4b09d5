#include "image/dockerfile/reader.h"

#include "base/bom.h"
#include "base/text.h"

#include <ctype.h>

#define OUR_PREFIX "airlock-"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"

void instruction_free(struct instruction *instruction)
{
    free(instruction->text);
    for (size_t i = 0; i < instruction->heredoc_count; i++) {
        free(instruction->heredoc[i].name);
        buf_free(&instruction->heredoc[i].body);
    }
    *instruction = (struct instruction){0};
}

char *trim_blanks(char *text)
{
    size_t size = strlen(text);
    while (size && strchr(BLANKS, text[size - 1]))
        text[--size] = '\0';
    return text + strspn(text, BLANKS);
}

struct line_reader line_reader_on(struct slice text)
{
    size_t mark = bom_size(text);
    if (mark)
        text = (struct slice){text.data + mark, text.size - mark};
    bool has_feeds = text.size && memchr(text.data, '\n', text.size);
    return (struct line_reader){text, .line_end = has_feeds ? '\n' : '\r', .escape = '\\'};
}

bool line_reader_next(struct line_reader *reader, struct buf *out)
{
    struct slice rest = reader->rest;
    if (!rest.size)
        return false;
    const uint8_t *end = memchr(rest.data, reader->line_end, rest.size);
    size_t size = end ? (size_t)(end - rest.data) : rest.size, taken = size + (end != NULL);
    reader->rest = (struct slice){rest.data + taken, rest.size - taken};
    reader->line++;
    while (size && rest.data[size - 1] == '\r')
        size--;
    buf_clear(out);
    buf_append(out, rest.data, size);
    return true;
}

static bool check_text(const struct buf *line, struct error *err)
{
    return (strlen(buf_text(line)) == line->size && utf8_valid(buf_slice(line))) ||
           fail(err, ERR_INVALID, "this line is not text in UTF-8");
}

static bool is_comment_or_blank(const struct buf *line)
{
    size_t indent = strspn(buf_text(line), BLANKS);
    return indent == line->size || line->data[indent] == '#';
}

/* Cuts "# name = value" up in place. False for any other line. */
static bool split_directive(char *line, char **name, char **value)
{
    char *at = line + strspn(line, BLANKS);
    if (*at++ != '#')
        return false;
    *name = at + strspn(at, BLANKS);
    size_t size = strspn(*name, LETTERS DIGITS "-");
    at = *name + size + strspn(*name + size, BLANKS);
    if (!size || *at != '=')
        return false;
    *value = trim_blanks(at + 1);
    (*name)[size] = '\0';
    for (char *letter = *name; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    return true;
}

static bool note_directive(json_t *into, const char *name, const char *value, size_t line,
                           struct error *err)
{
    if (json_object_get(into, name))
        return fail(err, ERR_INVALID, "the directive %s is given twice", name);
    json_t *directive = json_pack("{s:s,s:I}", "value", value, "line", (json_int_t)line);
    return json_object_set_new(into, name, directive) == 0 ||
           fail(err, ERR_INVALID, "this line is not text in UTF-8");
}

static bool set_escape(struct line_reader *reader, const char *value, struct error *err)
{
    reader->escape = *value;
    return text_equal(value, "\\") || text_equal(value, "`") ||
           fail(err, ERR_INVALID, "the escape character is \\ or `, not '%s'", value);
}

bool read_directives(struct line_reader *reader, json_t *ours, struct error *err)
{
    json_auto_t *dockers = json_object();
    autobuf struct buf line = {0};
    /* Docker's own end at the first line that is none of them. Ours may follow comments. */
    bool at_top = true;
    struct line_reader before = *reader;
    for (; line_reader_next(reader, &line) && is_comment_or_blank(&line); before = *reader) {
        autofree char *copy = must_strdup(buf_text(&line));
        char *name = NULL, *value = NULL;
        bool is_directive = split_directive(copy, &name, &value);
        at_top =
            at_top && is_directive &&
            (text_equal(name, "escape") || text_equal(name, "syntax") || text_equal(name, "check"));
        if (at_top && (!note_directive(dockers, name, value, reader->line, err) ||
                       (text_equal(name, "escape") && !set_escape(reader, value, err))))
            return false;
        if (is_directive && text_starts(name, OUR_PREFIX) &&
            !note_directive(ours, name + strlen(OUR_PREFIX), value, reader->line, err))
            return false;
    }
    *reader = before;
    return true;
}

/* Appends the line, and says whether the instruction goes on in the next. */
static bool join_line(struct buf *joined, const struct buf *line, char escape)
{
    const char *text = buf_text(line);
    size_t size = line->size;
    while (size && strchr(BLANKS, text[size - 1]))
        size--;
    bool continues = size && text[size - 1] == escape && (size == 1 || text[size - 2] != escape);
    buf_append(joined, text, continues ? size - 1 : line->size);
    return continues;
}

/* Past the quoted text, the escaped character or the plain one at `at`, as a shell reads them. */
static const char *skip_shell_piece(const char *at)
{
    char quote = *at;
    if (quote != '"' && quote != '\'')
        return at + (*at == '\\' && at[1] ? 2 : 1);
    for (at++; *at && *at != quote; at++)
        at += quote == '"' && *at == '\\' && at[1];
    return at + (*at != '\0');
}

/* Sets `out->name` only if a "<<NAME" starts at this offset. */
static void parse_marker(const char *text, size_t start, struct heredoc *out)
{
    const char *at = text + start + strspn(text + start, DIGITS);
    if (!text_starts(at, "<<"))
        return;
    bool drops_tabs = at[2] == '-', is_quoted = false;
    at += strlen("<<") + drops_tabs;
    at += strspn(at, BLANKS);
    autobuf struct buf name = {0};
    while (*at && !strchr(BLANKS "<>;&|()", *at)) {
        const char *next = skip_shell_piece(at);
        size_t size = (size_t)(next - at);
        bool has_quotes = size > 1 && *at != '\\' && next[-1] == *at;
        is_quoted |= size > 1;
        buf_append(&name, at + (size > 1), size - (size > 1) - has_quotes);
        at = next;
    }
    if (name.size)
        *out = (struct heredoc){must_strdup(buf_text(&name)), is_quoted, drops_tabs, start,
                                (size_t)(at - text)};
}

static bool find_heredocs(struct instruction *instruction, struct error *err)
{
    const char *text = instruction->text;
    bool in_arithmetic = false;
    for (const char *at = text; *at;) {
        struct heredoc found = {0};
        in_arithmetic = text_starts(at, "((") || (in_arithmetic && !text_starts(at, "))"));
        if (!in_arithmetic && (at == text || strchr(BLANKS, at[-1])))
            parse_marker(text, (size_t)(at - text), &found);
        at = found.name ? text + found.end : skip_shell_piece(at);
        if (!found.name)
            continue;
        if (instruction->heredoc_count == HEREDOCS_MAX) {
            free(found.name);
            return fail(err, ERR_LIMIT, "an instruction has at most %d heredocs", HEREDOCS_MAX);
        }
        instruction->heredoc[instruction->heredoc_count++] = found;
    }
    return true;
}

static bool read_body(struct line_reader *reader, size_t first_line, struct heredoc *heredoc,
                      struct error *err)
{
    autobuf struct buf line = {0};
    while (line_reader_next(reader, &line)) {
        if (!check_text(&line, err))
            return false;
        const char *text = buf_text(&line);
        text += heredoc->drops_tabs ? strspn(text, "\t") : 0;
        /* Docker would read on past spaces that nobody can see. */
        size_t size = strlen(heredoc->name);
        if (text_starts(text, heredoc->name) && !text[size + strspn(text + size, BLANKS)])
            return true;
        buf_printf(&heredoc->body, "%s\n", text);
    }
    reader->line = first_line;
    return fail(err, ERR_INVALID, "this heredoc never ends: no line holds just %s, unindented",
                heredoc->name);
}

bool read_instruction(struct line_reader *reader, struct instruction *out, struct error *err)
{
    autobuf struct buf line = {0}, joined = {0};
    instruction_free(out);
    for (bool continues = true; continues && line_reader_next(reader, &line);) {
        if (is_comment_or_blank(&line))
            continue;
        if (!check_text(&line, err))
            return false;
        out->line = out->line ? out->line : reader->line;
        continues = join_line(&joined, &line, reader->escape);
    }
    autofree char *copy = must_strdup(buf_text(&joined));
    char *text = trim_blanks(copy);
    size_t size = strcspn(text, BLANKS);
    text_printable(out->keyword, sizeof(out->keyword), text, size);
    for (char *letter = out->keyword; *letter; letter++)
        *letter = (char)toupper((unsigned char)*letter);
    out->text = must_strdup(trim_blanks(text + size));

    bool takes_heredocs = text_equal(out->keyword, "RUN") || text_equal(out->keyword, "COPY") ||
                          text_equal(out->keyword, "ADD");
    if (takes_heredocs && !find_heredocs(out, err))
        return false;
    for (size_t i = 0; i < out->heredoc_count; i++)
        if (!read_body(reader, out->line, &out->heredoc[i], err))
            return false;
    return true;
}
