#include "store/s3/reply.h"

#include "base/text.h"

#include <ctype.h>
#include <expat.h>
#include <limits.h>

struct parsing {
    XML_Parser parser;
    struct s3_reply *reply;
    size_t depth;
    struct buf text; /* since the last tag; longer than S3_TEXT_MAX only if it was cut */
};

void s3_reply_free(struct s3_reply *reply)
{
    names_free(&reply->upload_ids);
    *reply = (struct s3_reply){0};
}

static void on_start(void *context, const char *name, const char **attributes)
{
    (void)attributes;
    struct parsing *parsing = context;
    if (parsing->depth++ == 0)
        parsing->reply->is_error = text_equal(name, "Error");
    buf_clear(&parsing->text);
}

static void on_text(void *context, const char *text, int size)
{
    struct parsing *parsing = context;
    size_t room = S3_TEXT_MAX + 1 - parsing->text.size;
    buf_append(&parsing->text, text, MIN_OF((size_t)size, room));
}

static void on_end(void *context, const char *name)
{
    struct parsing *parsing = context;
    struct s3_reply *reply = parsing->reply;
    const struct buf *text = &parsing->text;
    bool in_error = --parsing->depth == 1 && reply->is_error;
    if (in_error && text_equal(name, "Code"))
        text_printable(reply->code, sizeof(reply->code), buf_text(text), text->size);
    else if (in_error && text_equal(name, "Message"))
        text_printable(reply->message, sizeof(reply->message), buf_text(text), text->size);
    else if (text_equal(name, "UploadId") && text->size && text->size <= S3_TEXT_MAX &&
             reply->upload_ids.count < S3_UPLOADS_MAX)
        names_add(&reply->upload_ids, buf_text(text));
    buf_clear(&parsing->text);
}

static void on_doctype(void *context, const char *name, const char *system_id,
                       const char *public_id, int has_subset)
{
    (void)name, (void)system_id, (void)public_id, (void)has_subset;
    XML_StopParser(((struct parsing *)context)->parser, XML_FALSE);
}

bool s3_reply_parse(struct slice xml, struct s3_reply *out)
{
    /* A server that is slow to complete an upload sends spaces, even before the declaration. */
    while (xml.size && isspace(xml.data[0]))
        xml = (struct slice){xml.data + 1, xml.size - 1};
    struct parsing parsing = {XML_ParserCreate(NULL), out};
    if (!parsing.parser)
        abort();
    XML_SetUserData(parsing.parser, &parsing);
    XML_SetElementHandler(parsing.parser, on_start, on_end);
    XML_SetCharacterDataHandler(parsing.parser, on_text);
    XML_SetStartDoctypeDeclHandler(parsing.parser, on_doctype);
    bool whole =
        xml.size && xml.size <= INT_MAX &&
        XML_Parse(parsing.parser, (const char *)xml.data, (int)xml.size, XML_TRUE) == XML_STATUS_OK;
    XML_ParserFree(parsing.parser);
    buf_free(&parsing.text);
    return whole;
}
