/* Whatever a gateway leaves in its file, the server gets printable entries in order. */
#include "fuzz.h"

#include "base/text.h"
#include "gateway/answers.h"
#include "gateway/decisions.h"
#include "wire/wire.h"

#include <sys/mman.h>
#include <zlib.h>

/* Each frame of the input gets a slot and a checksum, as a hostile writer would give it. */
static void write_slots(int fd, struct slice bytes)
{
    struct reader frames = rd_start(bytes);
    for (off_t at = 0; frames.left && !frames.bad; at += DECISION_SLOT_SIZE) {
        const uint8_t *start = frames.at;
        rd_take(&frames, rd_be(&frames, WIRE_SIZE_WIDTH));
        size_t size = (size_t)(frames.at - start);
        autobuf struct buf slot = {0};
        buf_append_be(&slot, crc32_z(0, start, size), 4);
        buf_append(&slot, start, size + (frames.bad ? frames.left : 0));
        IGNORE(pwrite(fd, slot.data, slot.size, at));
    }
}

static void check_entries(int fd)
{
    json_auto_t *entries = NULL;
    struct error err = {0};
    if (!decisions_read(fd, 0, DECISIONS_MAX_ENTRIES, &entries, &err))
        return;
    json_int_t last = 0;
    for (size_t i = 0; i < json_array_size(entries); i++) {
        json_t *entry = json_array_get(entries, i), *value = NULL;
        json_int_t seq = json_integer_value(json_object_get(entry, "seq"));
        if (seq <= last || !json_text_at(entry, "reason") || !json_text_at(entry, "time"))
            abort();
        last = seq;
        const char *key = NULL;
        json_object_foreach (entry, key, value)
            if (json_is_string(value) && strpbrk(json_string_value(value), "\r\n\x1b\x7f"))
                abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    autoclose int fd = memfd_create("log", 0);
    write_slots(fd, (struct slice){data, size});
    check_entries(fd);

    /* The next gateway reads it too. */
    autofree char *text = must_strndup((const char *)data + size / 2, size - size / 2);
    struct decision_log *log = decisions_open(fd);
    decisions_write(log, &(struct decision){.host = text, .path = text, .reason = text});
    decisions_close(log);
    check_entries(fd);

    IGNORE(pwrite(fd, data, size, DECISIONS_SIZE));
    struct answers *answers = answers_open(fd, DECISIONS_SIZE);
    struct answered_name names[ANSWERS_MAX_NAMES];
    struct address address = answers_add_stand_in(answers, "a.test");
    answers_names(answers, &address, names);
    answers_close(answers);
    return 0;
}
