/* The server's side, against an imager whose replies the test has queued. */
#include "quoted_json.h"

#include "image/imager/protocol.h"
#include "image/oci/settings.h"

#include <sys/mman.h>
#include <sys/socket.h>

#define HEX "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

enum {
    GUARD_MS = 60000
};

static struct imager imager;
static int peer;
static struct buf said;

static void say(void *context, const char *line)
{
    buf_printf(context, "%s\n", line);
}

static int set_up(void **state)
{
    (void)state;
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends), 0);
    imager = (struct imager){ends[0], say, &said};
    peer = ends[1];
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    imager_close(&imager);
    fd_drop(&peer);
    buf_free(&said);
    return 0;
}

static void queue(struct buf *frame)
{
    wire_end(frame, 0);
    assert_true(imager_send(peer, buf_slice(frame), NULL, wait_for(0), &(struct error){0}));
    buf_free(frame);
}

static struct buf frame_of(uint16_t type, uint16_t tag, const char *text)
{
    struct buf frame = {0};
    wire_begin(&frame, type);
    wire_put_text(&frame, tag, text);
    return frame;
}

static void queue_one(uint16_t type, uint16_t tag, const char *text)
{
    struct buf frame = frame_of(type, tag, text);
    queue(&frame);
}

static bool resolve(struct image_info *out, struct wait wait, struct error *err)
{
    return imager_resolve(&imager, &(struct pull_request){"a"}, out, wait, err);
}

static void an_image_of_many_packets_arrives_after_its_notes(void **state)
{
    (void)state;
    autoimageinfo struct image_info sent = {
        HEX, HEX,
        json_of("{'env':{'A':'b=c'},'user':'u','workdir':'','entrypoint':['','e'],'cmd':['c'],"
                "'shell':['s'],'onbuild':['RUN x']}"),
        IMAGE_MAX_LAYERS};
    for (size_t i = 0; i < IMAGE_MAX_LAYERS; i++)
        sent.layer[i] = (struct image_layer){HEX, HEX, i};
    queue_one(IMAGER_NOTE, TAG_IMAGE_LINE, NULL);
    queue_one(IMAGER_NOTE, TAG_IMAGE_LINE, "one\x1b[2J\nline");
    struct buf frame = frame_of(WIRE_OK, 0, NULL);
    image_info_put(&frame, &sent);
    queue(&frame);

    autoimageinfo struct image_info got = {0};
    assert_true(resolve(&got, wait_for(GUARD_MS), &(struct error){0}));
    assert_true(json_equal(got.config, sent.config));
    assert_int_equal(got.layer_count, IMAGE_MAX_LAYERS);
    assert_int_equal(got.layer[IMAGE_MAX_LAYERS - 1].size, IMAGE_MAX_LAYERS - 1);
    assert_true(text_starts(buf_text(&said), "one"));
    assert_string_equal(strpbrk(buf_text(&said), "\x1b\n"), "\n");
}

static void a_malformed_image_is_refused(void **state)
{
    (void)state;
    static const struct {
        uint16_t tag;
        const char *text;
    } cases[] = {
        {TAG_IMAGE_DIGEST, "../" HEX},
        {TAG_IMAGE_LAYER, HEX HEX},
        {TAG_IMAGE_LAYER, HEX HEX "\x7fgigabig"},
        {TAG_IMAGE_SETTING + SETTING_USER, "\xff"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buf frame = frame_of(WIRE_OK, cases[i].tag, cases[i].text);
        image_info_put(&frame, &(struct image_info){HEX, HEX});
        queue(&frame);
        autoimageinfo struct image_info got = {0};
        struct error err;
        assert_false(resolve(&got, wait_for(GUARD_MS), &err));
        assert_int_equal(err.kind, ERR_PROTOCOL);
    }
}

static void an_imager_cannot_claim_what_the_server_acts_on(void **state)
{
    (void)state;
    const enum error_kind kinds[] = {ERR_CANCELED, ERR_CAPACITY, ERR_UNUSABLE, ERR_UNAVAILABLE};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        struct buf frame = frame_of(WIRE_ERROR, TAG_ERROR_TEXT, "no");
        wire_put_number(&frame, TAG_ERROR_KIND, kinds[i]);
        queue(&frame);
        autoimageinfo struct image_info got = {0};
        struct error err;
        assert_false(resolve(&got, wait_for(GUARD_MS), &err));
        assert_int_equal(err.kind, ERR_SYSTEM);
    }
}

static void a_fetched_layer_is_checked_whatever_the_imager_says(void **state)
{
    (void)state;
    struct image_layer layer = {.size = 4};
    digest_bytes(layer.digest, text_slice("good"));
    static const char *const contents[] = {"good", "evil", "goodly", "go"};
    for (size_t i = 0; i < COUNT_OF(contents); i++) {
        autoclose int file = memfd_create("layer", 0);
        struct error err;
        assert_true(file_write_at(file, contents[i], strlen(contents[i]), 0, &err));
        queue_one(WIRE_OK, 0, NULL);
        assert_int_equal(imager_fetch(&imager, &layer, file, wait_for(GUARD_MS), &err), i == 0);
    }
}

static void a_crash_points_to_the_notes(void **state)
{
    (void)state;
    struct image_info got = {0};
    struct error err;
    shutdown(peer, SHUT_WR);
    assert_false(resolve(&got, wait_for(GUARD_MS), &err));
    assert_non_null(strstr(err.text, IMAGER_NOTES_FILE));
}

static void notes_do_not_hold_off_a_cancel_or_a_deadline(void **state)
{
    (void)state;
    autoclose int cancel = -1;
    struct image_info got = {0};
    struct error err;
    assert_true(event_open(&cancel, &err));
    event_raise(cancel);
    queue_one(IMAGER_NOTE, TAG_IMAGE_LINE, "busy");
    assert_false(resolve(&got, wait_until_canceled(cancel), &err));
    assert_int_equal(err.kind, ERR_CANCELED);
    assert_false(resolve(&got, wait_for(0), &err));
    assert_int_equal(err.kind, ERR_TIMEOUT);
    assert_int_equal(said.size, 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(an_image_of_many_packets_arrives_after_its_notes),
        TEST(a_malformed_image_is_refused),
        TEST(an_imager_cannot_claim_what_the_server_acts_on),
        TEST(a_fetched_layer_is_checked_whatever_the_imager_says),
        TEST(a_crash_points_to_the_notes),
        TEST(notes_do_not_hold_off_a_cancel_or_a_deadline),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
