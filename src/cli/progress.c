#include "cli/progress.h"

#include "base/clock.h"
#include "base/text.h"

#include <stdio.h>
#include <sys/ioctl.h>

#define WIPE_LINE "\r\033[K"

enum {
    REDRAW_MS = 100,
    USUAL_COLUMNS = 80,
    BAR_MIN_WIDTH = 10,
    BAR_MAX_WIDTH = 30,
    LABEL_MAX_SIZE = 24,
};

bool progress_wanted(void)
{
    const char *terminal = getenv("TERM");
    return isatty(STDERR_FILENO) && !(terminal && text_equal(terminal, "dumb"));
}

static void put_size(struct buf *out, double size)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    size_t unit = 0;
    for (; size >= KIB && unit + 1 < COUNT_OF(units); unit++)
        size /= KIB;
    buf_printf(out, "%6.*f %s", unit != 0, size, units[unit]);
}

static int terminal_columns(void)
{
    struct winsize size = {0};
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col
                                                                       : USUAL_COLUMNS;
}

static void draw(struct progress *progress, double fraction)
{
    progress->drawn_ms = clock_steady_ms();
    progress->drawn = true;
    const double seconds = (double)MAX_OF(progress->drawn_ms - progress->began_ms, 1) / 1000;
    autobuf struct buf figures = {0};
    if (fraction >= 0)
        buf_printf(&figures, "%3d%% ", (int)(100 * fraction));
    put_size(&figures, (double)progress->done);
    buf_append_text(&figures, " ");
    put_size(&figures, (double)progress->done / seconds);
    buf_append_text(&figures, "/s");

    /* No character is wider than its bytes are many, so the line never wraps. */
    char label[LABEL_MAX_SIZE + 1];
    text_printable(label, sizeof(label), progress->label, strlen(progress->label));
    int room = terminal_columns() - (int)(figures.size + strlen(label) + sizeof(" [] "));
    autobuf struct buf line = {0};
    if (room >= 0)
        buf_printf(&line, "%s ", label);
    if (fraction >= 0 && room >= BAR_MIN_WIDTH) {
        int width = MIN_OF(room, BAR_MAX_WIDTH);
        buf_append_text(&line, "[");
        for (int i = 0; i < width; i++)
            buf_append_text(&line, i < (int)(fraction * width) ? "#" : " ");
        buf_append_text(&line, "] ");
    }
    fprintf(stderr, WIPE_LINE "%s%.*s", buf_text(&line), terminal_columns() - 1,
            buf_text(&figures));
}

void progress_begin(struct progress *progress, const char *label, uint64_t total)
{
    int64_t now = clock_steady_ms();
    *progress = (struct progress){label, .total = total, .began_ms = now, .drawn_ms = now};
}

void progress_add(struct progress *progress, size_t size)
{
    progress->done += size;
    if (!progress->label || clock_steady_ms() - progress->drawn_ms < REDRAW_MS)
        return;
    const double total = (double)MAX_OF(progress->total, progress->done);
    draw(progress, progress->total ? (double)progress->done / total : -1);
}

void progress_finish(struct progress *progress)
{
    if (!progress->label)
        return;
    draw(progress, 1);
    fputc('\n', stderr);
    *progress = (struct progress){0};
}

void progress_break(struct progress *progress)
{
    if (progress->drawn)
        fputs(WIPE_LINE, stderr);
    progress->drawn = false;
}
