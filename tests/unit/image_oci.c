/* Indexes, manifests and configurations. */
#include "quoted_json.h"

#include "image/oci/find.h"
#include "image/oci/pick.h"

#define HEX "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define LAYER(type) "{'mediaType':'" type "','size':7,'digest':'sha256:" HEX "'}"
#define GZIP_LAYER LAYER("application/vnd.oci.image.layer.v1.tar+gzip")
#define ROOTFS "'rootfs':{'type':'layers','diff_ids':['sha256:" HEX "']}"
#define AMD64 "'os':'linux','architecture':'amd64'"

static json_t *blobs; /* by digest */
static json_t *texts; /* owns what `keep` returns */

static int set_up(void **state)
{
    (void)state;
    blobs = json_object();
    texts = json_array();
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    json_decref(blobs);
    json_decref(texts);
    return 0;
}

static const char *keep(char *text)
{
    json_t *kept = json_string(text);
    free(text);
    json_array_append_new(texts, kept);
    return json_string_value(kept);
}

static const char *double_quoted(const char *text)
{
    char *copy = must_strdup(text);
    for (char *at = copy; (at = strchr(at, '\''));)
        *at = '"';
    return keep(copy);
}

/* The fields of its descriptor. */
static const char *store(const char *document)
{
    const char *text = double_quoted(document);
    char digest[DIGEST_SIZE];
    digest_bytes(digest, text_slice(text));
    json_object_set_new(blobs, digest, json_string(text));
    return keep(must_format("'digest':'sha256:%s','size':%zu", digest, strlen(text)));
}

static const char *manifest_of(const char *config, const char *layers)
{
    return keep(
        must_format("{'schemaVersion':2,'config':{%s},'layers':[%s]}", store(config), layers));
}

/* An entry for an image that says `user`, so that a test can tell which was found. */
static const char *entry_of(const char *user, const char *real_platform, const char *fields)
{
    autofree char *config =
        must_format("{%s,'config':{'User':'%s'}," ROOTFS "}", real_platform, user);
    return keep(must_format("{%s,%s}", store(manifest_of(config, GZIP_LAYER)), fields));
}

static const char *index_of(const char *first, const char *second)
{
    return keep(
        must_format("{'schemaVersion':2,'manifests':[%s%s%s]}", first, *second ? "," : "", second));
}

static const char *nested(const char *index)
{
    return keep(must_format("{%s}", store(index)));
}

static bool load(void *context, enum oci_document kind, const struct oci_descriptor *what,
                 struct buf *out, struct error *err)
{
    (void)context, (void)kind;
    const char *text = json_text_at(blobs, what->digest);
    if (!text)
        return fail(err, ERR_NOT_FOUND, "no such blob");
    buf_append_text(out, text);
    return true;
}

static bool find(const char *document, struct image_info *out, struct error *err)
{
    return oci_find_image((struct oci_source){load}, text_slice(double_quoted(document)), out, err);
}

static void assert_says(const struct error *err, const char *words)
{
    if (!strstr(err->text, words))
        assert_string_equal(err->text, words);
}

static void assert_refused(const char *document, const char *words)
{
    autoimageinfo struct image_info info = {0};
    struct error err = {0};
    assert_false(find(document, &info, &err));
    assert_says(&err, words);
}

static void assert_finds(const char *document, const char *user)
{
    autoimageinfo struct image_info info = {0};
    assert_true(find(document, &info, &(struct error){0}));
    assert_string_equal(json_text_at(info.config, "user"), user);
}

static void a_configuration_comes_out_in_one_form(void **state)
{
    (void)state;
    autoimageinfo struct image_info info = {0};
    struct error err;
    const char *manifest = manifest_of(
        "{" AMD64 "," ROOTFS ",'config':{'Env':['A=1','B=x=y','A=2','BARE','=x','E='],"
        "'User':'u:g','WorkingDir':'/w','Entrypoint':['a',''],'Cmd':'one text','Labels':null,"
        "'Shell':['bash','-c'],'OnBuild':['RUN x']}}",
        GZIP_LAYER);
    assert_true(find(manifest, &info, &err));
    assert_json(
        info.config,
        "{'env':{'A':'2','B':'x=y','E':''},'user':'u:g','workdir':'/w',"
        "'entrypoint':['a',''],'cmd':['one text'],'shell':['bash','-c'],'onbuild':['RUN x']}");
    char digest[DIGEST_SIZE];
    digest_bytes(digest, text_slice(double_quoted(manifest)));
    assert_string_equal(info.digest, digest);
    assert_non_null(strstr(manifest, info.config_digest));
    assert_int_equal(info.layer_count, 1);
    assert_int_equal(info.layer[0].size, 7);
    assert_string_equal(info.layer[0].diff_id, HEX);

    assert_true(find(manifest_of("{'rootfs':{'type':'layers','diff_ids':null},"
                                 "'config':{'Env':null,'User':null,'Cmd':null}}",
                                 ""),
                     &info, &err));
    assert_json(
        info.config,
        "{'env':{},'user':'','workdir':'','entrypoint':[],'cmd':[],'shell':[],'onbuild':[]}");
    assert_int_equal(info.layer_count, 0);
}

static void a_bad_configuration_is_told_why(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"{'os':'linux','architecture':'arm','variant':'v7'," ROOTFS "}", "is for linux/arm/v7"},
        {"{'os':'windows','architecture':'amd64'," ROOTFS "}", "is for windows/amd64"},
        {"{}", "\"rootfs\" is missing"},
        {"{'rootfs':{'type':'layers'}}", "names 0 layers, and the manifest 1"},
        {"{'rootfs':{'type':'layers','diff_ids':[1]}}", "diff_id 1"},
        {"{" ROOTFS ",'config':[]}", "not an object"},
        {"{" ROOTFS ",'config':{'Env':['A=\\u0000']}}", "Env: it holds a NUL"},
        {"{" ROOTFS ",'config':{'Cmd':[1]}}", "Cmd: it holds something other"},
        {"{" ROOTFS ",'config':{'User':['a']}}", "User: it holds something other"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(manifest_of(cases[i][0], GZIP_LAYER), cases[i][1]);
    autofree char *large = must_format("{" ROOTFS ",'config':{'User':'%0300000d'}}", 0);
    assert_refused(manifest_of(large, GZIP_LAYER), "limited to");
}

static void what_is_no_plain_image_is_named(void **state)
{
    (void)state;
    static const char *const layers[][2] = {
        {LAYER("application/vnd.oci.image.layer.v1.tar+gzip+encrypted"), "encrypted"},
        {LAYER("application/vnd.docker.image.rootfs.foreign.diff.tar.gzip"), "foreign"},
        {LAYER("application/vnd.oci.image.layer.nondistributable.v1.tar"), "foreign"},
        {LAYER("application/vnd.in-toto+json"), "artifact"},
        {"{'digest':'sha256:" HEX "','size':-1}", "layer 1: its size"},
        {"{'digest':'sha256:../x','size':1}", "layer 1: a digest"},
    };
    for (size_t i = 0; i < COUNT_OF(layers); i++)
        assert_refused(manifest_of("{" ROOTFS "}", layers[i][0]), layers[i][1]);
    autobuf struct buf many = {0};
    for (size_t i = 0; i <= IMAGE_MAX_LAYERS; i++)
        buf_printf(&many, "%s" GZIP_LAYER, i ? "," : "");
    assert_refused(manifest_of("{}", buf_text(&many)), "257 layers");

    assert_refused("{'schemaVersion':1,'fsLayers':[]}", "schema 1");
    assert_refused("<html>", "invalid JSON");
    assert_refused("{'schemaVersion':2,'config':{'mediaType':'a/chart'}}", "of type 'a/chart'");
    assert_refused("{'schemaVersion':2,'manifests':[],'layers':[]}", "both");
    assert_refused("{'schemaVersion':2,'manifests':[]}", "lists no image");
}

static void an_index_leads_to_the_plainest_amd64_image(void **state)
{
    (void)state;
    const char *arm = entry_of("arm", AMD64, "'platform':{'os':'linux','architecture':'arm64'}");
    const char *plain = entry_of("plain", AMD64, "'platform':{" AMD64 "}");
    const char *v2 = entry_of("v2", AMD64, "'platform':{" AMD64 ",'variant':'v2'}");
    const char *v3 = entry_of("v3", AMD64, "'platform':{" AMD64 ",'variant':'v3'}");
    const char *windows = entry_of("", AMD64, "'platform':{'os':'windows','architecture':'amd64'}");
    const char *attestation =
        entry_of("", AMD64, "'platform':{'os':'unknown','architecture':'unknown'}");
    assert_finds(index_of(arm, plain), "plain");
    assert_finds(index_of(v2, plain), "plain");
    assert_finds(index_of(v3, v2), "v2");
    assert_finds(index_of(nested(index_of(arm, "")), nested(index_of(attestation, v3))), "v3");
    assert_finds(index_of(entry_of("", "'architecture':'s390x'", "'platform':null"),
                          entry_of("unstated", AMD64, "'platform':null")),
                 "unstated");
    assert_refused(index_of(nested(index_of(attestation, arm)), windows),
                   "no image for linux/amd64, only for linux/arm64, windows/amd64");
}

static void indexes_are_not_followed_for_ever(void **state)
{
    (void)state;
    const char *index = index_of(entry_of("deep", AMD64, "'platform':null"), "");
    for (size_t i = 1; i < OCI_MAX_INDEX_DEPTH; i++)
        index = index_of(nested(index), "");
    assert_finds(index, "deep");
    assert_refused(index_of(nested(index), ""), "levels of indexes");

    autobuf struct buf wide = {0};
    for (size_t i = 0; i <= OCI_MAX_MANIFESTS_READ; i++)
        buf_printf(&wide, "%s%s", i ? "," : "", nested(index_of("", "")));
    assert_refused(index_of(buf_text(&wide), ""), "32 manifests");
}

static void every_document_is_checked_against_its_descriptor(void **state)
{
    (void)state;
    const char *index = index_of(entry_of("good", AMD64, "'platform':null"), "");
    assert_int_equal(json_object_size(blobs), 2);
    const char *digest = NULL;
    json_t *blob = NULL;
    json_object_foreach (blobs, digest, blob) {
        autofree char *original = must_strdup(json_string_value(blob));
        json_string_set(blob, keep(must_format("%s ", original)));
        assert_refused(index, "bytes instead of");
        json_string_set(blob, keep(must_format(" %s", original + 1)));
        assert_refused(index, "its digest is");
        json_string_set(blob, original);
    }
    assert_finds(index, "good");
}

#define NAMED(digest, name)                                                                        \
    "{'digest':'" digest "','annotations':{'org.opencontainers.image.ref.name':'" name "'}}"
#define SAVED "[{'Config':'a','RepoTags':['app:1','app:latest']},{'Config':'b','RepoTags':['b:1']}]"

static void one_image_of_an_archive_is_picked(void **state)
{
    (void)state;
    static const struct {
        const char *entries, *pick;
        size_t first, count;
        const char *words;
    } cases[] = {
        {"[" NAMED("a", "x") "," NAMED("a", "y") "]", NULL, 0, 2},
        {"[" NAMED("a", "x") "," NAMED("b", "y") "]", "y", 1, 1},
        {"[" NAMED("a", "x") ",{'digest':'b'}]", "b", 1, 1},
        {"[" NAMED("a", "x") ",{'digest':'b'}]", NULL, .words = "pick one of x, b"},
        {"[{'digest':'a','platform':{'os':'a'}},{'digest':'b','platform':{'os':'b'}}]", NULL, 0, 2},
        {"[{'digest':'a','platform':{'os':'unknown'}},{'digest':'b'}]", NULL, 1, 1},
        {SAVED, "app", 0, 1},
        {SAVED, "latest", 0, 1},
        {SAVED, "docker.io/library/b:1", 1, 1},
        {SAVED, "1", .words = "several images; pick one of app:1, b:1"},
        {SAVED, "c", .words = "no image 'c'; it has app:1, b:1"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_auto_t *entries = json_of(cases[i].entries);
        json_auto_t *picked = NULL;
        struct error err = {0};
        assert_int_equal(pick_entries(entries, cases[i].pick, &picked, &err), !cases[i].words);
        assert_int_equal(json_array_size(picked), cases[i].count);
        if (!cases[i].words)
            assert_ptr_equal(json_array_get(picked, 0), json_array_get(entries, cases[i].first));
        else
            assert_says(&err, cases[i].words);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_configuration_comes_out_in_one_form),
        TEST(a_bad_configuration_is_told_why),
        TEST(what_is_no_plain_image_is_named),
        TEST(an_index_leads_to_the_plainest_amd64_image),
        TEST(indexes_are_not_followed_for_ever),
        TEST(every_document_is_checked_against_its_descriptor),
        TEST(one_image_of_an_archive_is_picked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
