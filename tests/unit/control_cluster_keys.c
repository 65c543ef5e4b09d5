#include "unit.h"

#include "base/text.h"
#include "control/cluster/keys.h"
#include "store/cluster_keys.h"

#define CHOSEN_TOKEN "0123456789abcdefghijklmnopqrstuv"

static char folder[64];
static int dir = -1;
static struct store *store;
static struct error err;

static int set_up(void **unused)
{
    (void)unused;
    text_copy(folder, sizeof(folder), "/tmp/airlock-keys-XXXXXX");
    assert_non_null(mkdtemp(folder));
    autofree char *path = must_format("%s/records", folder);
    return !file_open(AT_FDCWD, folder, O_RDONLY | O_DIRECTORY, &dir, &err) ||
           !store_open(path, &store, &err);
}

static int tear_down(void **unused)
{
    (void)unused;
    store_close(store);
    fd_drop(&dir);
    return !file_remove_tree(AT_FDCWD, folder, &err);
}

static void expect_keys(const char *token, const struct cluster_keys *wanted)
{
    autokeys struct cluster_keys found = {0};
    assert_true(cluster_keys_open(store, token, -1, &found, &err));
    assert_memory_equal(found.vault, wanted->vault, VAULT_KEY_SIZE);
    assert_memory_equal(found.bucket, wanted->bucket, BUCKET_KEY_SIZE);
    assert_string_equal(found.guest_root.key, wanted->guest_root.key);
    assert_string_equal(found.peer_root.key, wanted->peer_root.key);
}

static void expect_refusal(const char *token, int inherit_from, enum error_kind kind)
{
    autokeys struct cluster_keys found = {0};
    assert_false(cluster_keys_open(store, token, inherit_from, &found, &err));
    assert_int_equal(err.kind, kind);
}

static void only_the_first_token_opens_them(void **unused)
{
    (void)unused;
    char other[JOIN_TOKEN_SIZE];
    autokeys struct cluster_keys keys = {0};
    join_token_new(other);
    expect_refusal("  0123456789abcdefghijklmnopqrstu\r\n", -1, ERR_INVALID);
    assert_true(cluster_keys_open(store, CHOSEN_TOKEN, -1, &keys, &err));
    expect_keys("\xef\xbb\xbf \t" CHOSEN_TOKEN "\r\n\r\n", &keys);
    expect_refusal(other, -1, ERR_DENIED);

    assert_false(cluster_keys_reseal(store, other, other, &err));
    assert_true(cluster_keys_reseal(store, CHOSEN_TOKEN, other, &err));
    expect_keys(other, &keys);
    expect_refusal(CHOSEN_TOKEN, -1, ERR_DENIED);
}

static void make_machine(struct vault *vault, struct identity *root)
{
    assert_true(vault_open(folder, vault, &err) && authority_open(dir, root, &err));
}

static void a_machine_brings_its_own(void **unused)
{
    (void)unused;
    struct vault before, after;
    autoidentity struct identity root = {0};
    autokeys struct cluster_keys keys = {0};
    expect_refusal(CHOSEN_TOKEN, dir, ERR_NOT_FOUND);
    make_machine(&before, &root);
    assert_true(cluster_keys_open(store, CHOSEN_TOKEN, dir, &keys, &err));
    vault_derive(keys.vault, &after);
    assert_memory_equal(&before, &after, sizeof(before));
    assert_string_equal(keys.guest_root.key, root.key);
    cluster_keys_free(&keys);
    assert_true(cluster_keys_open(store, CHOSEN_TOKEN, dir, &keys, &err));
}

static void a_machine_cannot_replace_a_clusters(void **unused)
{
    (void)unused;
    struct vault vault;
    autoidentity struct identity root = {0};
    autokeys struct cluster_keys keys = {0};
    make_machine(&vault, &root);
    assert_true(cluster_keys_open(store, CHOSEN_TOKEN, -1, &keys, &err));
    expect_refusal(CHOSEN_TOKEN, dir, ERR_CONFLICT);
    expect_keys(CHOSEN_TOKEN, &keys);
}

static void a_newer_record_is_refused(void **unused)
{
    (void)unused;
    json_auto_t *sealed = json_pack("{si}", "format", 2);
    autorollback struct transaction tx = {0};
    assert_true(store_begin(store, ACCESS_NOTE, &tx, &err) &&
                store_put_cluster_keys(&tx, sealed, &err) && store_commit(&tx, &err));
    expect_refusal(CHOSEN_TOKEN, -1, ERR_PRECONDITION);
    assert_non_null(strstr(err.text, "newer"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(only_the_first_token_opens_them, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_machine_brings_its_own, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_machine_cannot_replace_a_clusters, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_newer_record_is_refused, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
