#include "cli/escape.h"

bool escape_scan(enum escape_state *state, struct slice typed, struct buf *out)
{
    for (size_t i = 0; i < typed.size; i++) {
        uint8_t key = typed.data[i];
        if (*state == ESCAPE_LINE_START && key == '~') {
            *state = ESCAPE_AFTER_TILDE;
            continue;
        }
        if (*state == ESCAPE_AFTER_TILDE && key == '.')
            return true;
        if (*state == ESCAPE_AFTER_TILDE && key != '~')
            buf_append_text(out, "~");
        buf_append(out, &key, 1);
        *state = key == '\r' || key == '\n' ? ESCAPE_LINE_START : ESCAPE_MID_LINE;
    }
    return false;
}
