#include "fake_node.h"

#include "base/clock.h"
#include "control/teams/internal.h"

static struct refusal why;
static struct error *const failure = &why.error;

static struct deed as_owner(void)
{
    struct deed deed = {0};
    char token[TOKEN_SIZE];
    assert_true(control_owner_token(fake.control, token, failure) &&
                control_identify(fake.control, token, &deed.who, failure));
    return deed;
}

static void a_bucket_refills_and_outlasts_a_flood_of_names(void **unused)
{
    (void)unused;
    const struct rate rate = {INT64_C(1000000000), 3};
    autofree struct buckets *buckets = must_alloc(sizeof(*buckets));
    buckets_init(buckets);
    for (int i = 0; i < 4; i++)
        assert_int_equal(buckets_take(buckets, "a", rate, 5000), i < 3);
    for (int i = 0; i < 2 * BUCKET_SLOTS; i++) {
        autofree char *name = must_format("%d", i);
        assert_true(buckets_take(buckets, name, rate, 5000));
    }
    assert_false(buckets_take(buckets, "a", rate, 5999));
    assert_true(buckets_take(buckets, "a", rate, 6000));
    assert_false(buckets_take(buckets, "a", rate, 6000));
    buckets_give_back(buckets, "a", rate);
    assert_true(buckets_take(buckets, "a", rate, 6000));
}

/* The key is from Python's hashlib.scrypt. */
static void stored_hashes_keep_their_meaning(void **unused)
{
    (void)unused;
    static const char hash[] = "scrypt1$00112233445566778899aabbccddeeff$"
                               "a7a2d872a438b0fe0701efc0b1f95b22a3dec1349b0d9e97ce336eb9176c3cf9";
    struct hashers *hashers = &fake.control->teams->hashers;
    const struct wait wait = wait_until_canceled(-1);
    bool matches = false;
    assert_true(password_verify(hashers, "a password", hash, &matches, wait, failure) && matches);
    assert_true(password_verify(hashers, "", "", &matches, wait, failure) && !matches);
}

static void every_organisation_follows_the_stock_template(void **unused)
{
    (void)unused;
    struct deed deed = as_owner();
    struct org org;
    char before[DIGEST_SIZE], after[DIGEST_SIZE], stock_digest[DIGEST_SIZE];
    automanifest struct manifest manifest = {0};
    automanifest struct manifest moved = {0};
    assert_true(control_create_org(fake.control, &deed, "other", &org, &why));
    autorollback struct transaction tx = {0};
    assert_true(store_begin(fake.control->store, ACCESS_NOTE, &tx, failure) &&
                store_get_tag(&tx, org.id, "seed", "latest", before, failure) &&
                template_load(&tx, org.id, before, &manifest, failure));
    autofree char *text = json_dumps(manifest.json, JSON_INDENT(7));
    digest_bytes(stock_digest, text_slice(text));
    assert_true(
        template_register_stock(&tx, fake.caller.org_id, text_slice(text), &moved, failure) &&
        store_get_tag(&tx, org.id, "base", "latest", after, failure));
    assert_string_not_equal(after, before);
    assert_string_equal(after, stock_digest);
}

static bool count_entry(void *count, const struct audit_entry *entry)
{
    (void)entry;
    ++*(size_t *)count;
    return true;
}

static size_t count_entries(struct transaction *tx, const char *org_id)
{
    size_t count = 0;
    assert_true(store_list_audit(tx, org_id, "~", 100, count_entry, &count, failure));
    return count;
}

static void a_full_shelf_spares_the_others_and_old_records_are_swept(void **unused)
{
    (void)unused;
    const int64_t now = clock_wall_ms();
    struct token login = {"hash", .kind = TOKEN_LOGIN, .expires_at = now + 1};
    struct org org;
    bool more = false;
    text_copy(login.org_id, ID_SIZE, fake.caller.org_id);
    autorollback struct transaction tx = {0};
    assert_true(store_begin(fake.control->store, ACCESS_NOTE, &tx, failure) &&
                store_add_token(&tx, &login, failure));
    for (int i = 0; i < 10; i++) {
        struct audit_entry entry = {"org_a", .shelf = i ? SHELF_FAILED_LOGINS : SHELF_ACCOUNTS,
                                    .happened_at = now};
        id_new(entry.id, AUDIT_ID_PREFIX);
        assert_true(store_add_audit(&tx, &entry, 1, 3, failure));
    }
    assert_true(store_sweep(&tx, now, &more, failure));
    assert_int_equal(count_entries(&tx, "org_a"), 1 + 3);
    assert_true(store_find_token(&tx, "hash", &login, &org, failure));
    assert_true(store_sweep(&tx, now + AUDIT_KEPT_MS, &more, failure));
    assert_int_equal(count_entries(&tx, "org_a"), 0);
    assert_false(store_find_token(&tx, "hash", &login, &org, failure));
}

static void a_flood_of_requests_loses_no_entry(void **unused)
{
    (void)unused;
    struct deed deed = as_owner();
    char position[ID_SIZE] = "";
    size_t count = 0;
    for (int i = 0; i < 2500; i++)
        control_record(fake.control, &deed);
    assert_true(control_list_audit(fake.control, &deed.who.org, &(struct audit_filter){0}, position,
                                   count_entry, &count, failure));
    assert_int_equal(count, 2500);
    assert_string_equal(position, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_bucket_refills_and_outlasts_a_flood_of_names),
        fake_node_test(stored_hashes_keep_their_meaning),
        fake_node_test(every_organisation_follows_the_stock_template),
        fake_node_test(a_full_shelf_spares_the_others_and_old_records_are_swept),
        fake_node_test(a_flood_of_requests_loses_no_entry),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
