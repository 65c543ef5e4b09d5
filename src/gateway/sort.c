#include "gateway/sort.h"

#include "gateway/hello.h"

#include <ctype.h>
#include <string.h>

enum {
    SSL2_MARK = 0x80,
    MAX_LAX_VERSION = 0x0f,
};

static bool may_start_record(uint8_t byte)
{
    return (byte >= RECORD_CHANGE_CIPHER && byte <= RECORD_DATA) || byte & SSL2_MARK;
}

static enum sort sort_record(const uint8_t *byte, size_t count)
{
    if (count < 2)
        return SORT_UNDECIDED;
    if (byte[0] & SSL2_MARK) {
        if (count < 4)
            return count == 3 && byte[2] != CLIENT_HELLO ? SORT_OPAQUE : SORT_UNDECIDED;
        return byte[3] == TLS_MAJOR_VERSION ? SORT_TLS : SORT_OPAQUE;
    }
    if (byte[1] == TLS_MAJOR_VERSION)
        return SORT_TLS;
    /* Some servers overlook a wrong version, and a warning before the hello. */
    if (byte[1] > MAX_LAX_VERSION)
        return SORT_OPAQUE;
    if (count < 6)
        return SORT_UNDECIDED;
    bool hello = byte[0] == RECORD_HANDSHAKE && byte[5] == CLIENT_HELLO;
    bool warning = byte[0] == RECORD_ALERT && !byte[3] && byte[4] == 2 && byte[5] == 1;
    return hello || warning ? SORT_TLS : SORT_OPAQUE;
}

static enum sort step_line(struct sorter *sorter, uint8_t byte)
{
    static const char version[] = " http/";
    if (byte == '\n')
        return SORT_OPAQUE;
    if (isspace(byte))
        sorter->count = 1;
    else
        sorter->count =
            sorter->count && tolower(byte) == version[sorter->count] ? sorter->count + 1 : 0;
    return version[sorter->count] ? SORT_UNDECIDED : SORT_HTTP;
}

static enum sort step(struct sorter *sorter, uint8_t byte)
{
    if (sorter->stage == STAGE_START)
        sorter->stage = may_start_record(byte) ? STAGE_RECORD : STAGE_BLANK;
    if (sorter->stage == STAGE_RECORD) {
        sorter->record[sorter->count++] = byte;
        return sort_record(sorter->record, sorter->count);
    }
    if (sorter->stage == STAGE_BLANK && isspace(byte))
        return SORT_UNDECIDED;
    if (sorter->stage != STAGE_LINE && !isspace(byte)) {
        sorter->stage = STAGE_METHOD;
        bool token = isalnum(byte) || (byte && strchr("!#$%&'*+-.^_`|~", byte));
        return token ? SORT_UNDECIDED : SORT_OPAQUE;
    }
    sorter->stage = STAGE_LINE;
    return step_line(sorter, byte);
}

enum sort sorter_feed(struct sorter *sorter, struct slice bytes)
{
    for (size_t i = 0; i < bytes.size && sorter->sort == SORT_UNDECIDED; i++)
        sorter->sort = step(sorter, bytes.data[i]);
    return sorter->sort;
}
