/* Random layers, against a model that is a flat list of paths. */
#include "tree_rig.h"

enum {
    SEEDS = 25,
    LAYERS = 6,
    CHANGES = 12,
    MARKERS = 3,
    /* Paths are up to three of the names a, b and c, as the digits 1 to 3 of a number in base 4. */
    BASE = 4,
    PATHS = BASE * BASE * BASE,
    NOTHING = 0,
    FOLDER = -1, /* any other value is a file, and its contents */
};

static int model[PATHS];
static int files_made;
static uint64_t random_state;

static int below(int bound)
{
    random_state = random_state * 6364136223846793005U + 1442695040888963407U;
    return (int)(random_state >> 33) % bound;
}

static int random_path(void)
{
    int path = 0;
    for (int depth = below(3); depth >= 0; depth--)
        path = path * BASE + 1 + below(3);
    return path;
}

static void spell(struct buf *out, int path, const char *before_name)
{
    if (path >= BASE) {
        spell(out, path / BASE, "");
        buf_append_text(out, "/");
    }
    buf_printf(out, "%s%c", before_name, 'a' + path % BASE - 1);
}

static void remove_below(int path)
{
    for (int child = path * BASE + 1; child < PATHS && child % BASE; child++) {
        model[child] = NOTHING;
        remove_below(child);
    }
}

static void add_marker(struct buf *word)
{
    int path = random_path();
    bool is_opaque = below(2);
    spell(word, path, is_opaque ? "" : ".wh.");
    buf_append_text(word, is_opaque ? "/.wh..wh..opq " : " ");
    remove_below(path);
    if (!is_opaque)
        model[path] = NOTHING;
}

static void add_entry(struct buf *words)
{
    int path = random_path();
    int linked = random_path();
    for (int parent = path / BASE; parent; parent /= BASE)
        if (model[parent] > 0)
            return;
    spell(words, path, "");
    if (model[linked] > 0) {
        buf_append_text(words, "=>");
        spell(words, linked, "");
        model[path] = model[linked];
    } else if (below(2)) {
        buf_append_text(words, "/");
        model[path] = FOLDER;
    } else {
        model[path] = ++files_made;
        buf_printf(words, "=%d", files_made);
    }
    buf_append_text(words, " ");
    if (model[path] != FOLDER)
        remove_below(path);
    for (int parent = path / BASE; parent; parent /= BASE)
        model[parent] = FOLDER;
}

/* The model takes the markers first. In the layer they are anywhere. */
static void add_random_layer(void)
{
    struct buf markers[MARKERS] = {0};
    int places[MARKERS];
    for (int i = 0; i < MARKERS; i++) {
        add_marker(&markers[i]);
        places[i] = below(CHANGES);
    }
    autobuf struct buf words = {0};
    for (int place = 0; place < CHANGES; place++) {
        add_entry(&words);
        for (int i = 0; i < MARKERS; i++)
            if (places[i] == place) {
                buf_append_text(&words, buf_text(&markers[i]));
                buf_free(&markers[i]);
            }
    }
    expect_ok(add_words(buf_text(&words)));
}

static const char *list_model(struct buf *out)
{
    autonames struct names words = {0};
    for (int path = 1; path < PATHS; path++) {
        if (model[path] == NOTHING)
            continue;
        int links = 0;
        for (int other = 1; other < PATHS; other++)
            links += model[other] == model[path];
        buf_clear(out);
        spell(out, path, "");
        if (model[path] == FOLDER)
            buf_append_text(out, "/");
        else
            buf_printf(out, links > 1 ? "=%d*%d" : "=%d", model[path], links);
        names_add(&words, buf_text(out));
    }
    return join_sorted(out, &words);
}

static void random_layers_match_the_model(void **state)
{
    (void)state;
    autobuf struct buf wanted = {0};
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        random_state = seed;
        memset(model, 0, sizeof(model));
        start();
        for (int layer = 0; layer < LAYERS; layer++) {
            add_random_layer();
            expect_ok(tree_write_ext4(tree, new_image(), &err));
            assert_string_equal(list_image(), list_model(&wanted));
            if (below(2))
                start_from_image();
        }
        write_image();
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(random_layers_match_the_model)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
