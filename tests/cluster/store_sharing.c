#include "members.h"

#include "store/notices.h"

/* Each notice as "TOPIC:SUBJECT ". */
static struct ear {
    pthread_mutex_t mutex;
    struct buf heard;
} near_ear = {PTHREAD_MUTEX_INITIALIZER}, far_ear = {PTHREAD_MUTEX_INITIALIZER};

static void hear(void *context, enum topic topic, const char *subject)
{
    static const char *const names[TOPIC_COUNT] = {[TOPIC_ANY] = "any",
                                                   [TOPIC_WORK] = "work",
                                                   [TOPIC_CHANGE] = "change",
                                                   [TOPIC_POOLS] = "pools"};
    struct ear *ear = context;
    HOLD(&ear->mutex);
    buf_printf(&ear->heard, "%s:%s ", names[topic], subject);
}

static size_t size_heard(struct ear *ear)
{
    HOLD(&ear->mutex);
    return ear->heard.size;
}

static char *take_heard(struct ear *ear)
{
    HOLD(&ear->mutex);
    char *heard = must_strdup(buf_text(&ear->heard));
    buf_clear(&ear->heard);
    return heard;
}

static void expect_heard(struct ear *ear, const char *notices)
{
    EVENTUALLY(size_heard(ear) >= strlen(notices));
    autofree char *heard = take_heard(ear);
    assert_string_equal(heard, notices);
}

static void listen_both(void)
{
    assert_true(store_listen(near, hear, &near_ear, &err) &&
                store_listen(far, hear, &far_ear, &err));
    expect_heard(&near_ear, "any: ");
    expect_heard(&far_ear, "any: ");
}

static void notify(const char *subject, bool commit)
{
    autorollback struct transaction tx = {0};
    assert_true(
        store_begin(near, ACCESS_NOTE, &tx, &err) && store_notify(&tx, TOPIC_WORK, subject, &err) &&
        store_notify(&tx, TOPIC_WORK, subject, &err) && (!commit || store_commit(&tx, &err)));
}

static void all_hear_what_is_committed_and_only_others_a_broadcast(void **unused)
{
    (void)unused;
    listen_both();
    store_broadcast(near, TOPIC_CHANGE, "a b'");
    expect_heard(&far_ear, "change:a b' ");
    notify("lost", false);
    notify("kept", true);
    notify("two\nlines", true);
    expect_heard(&near_ear, "work:kept any: ");
    expect_heard(&far_ear, "work:kept any: ");

    store_broadcast(far, TOPIC_POOLS, "");
    store_stop_listening(far);
    expect_heard(&near_ear, "pools: ");
}

static void broadcasts_outlast_an_outage_up_to_their_limit(void **unused)
{
    (void)unused;
    listen_both();
    relay_do(RELAY_CUT);
    autobuf struct buf expected = {0};
    for (int i = 0; i < NOTICES_MAX + 10; i++) {
        autofree char *subject = must_format("%d", i);
        store_broadcast(far, TOPIC_CHANGE, subject);
        store_broadcast(far, TOPIC_CHANGE, "0");
        if (i < NOTICES_MAX)
            buf_printf(&expected, "change:%s ", subject);
    }
    buf_append_text(&expected, "any: ");
    relay_do(RELAY_MEND);
    expect_heard(&far_ear, "any: ");
    expect_heard(&near_ear, buf_text(&expected));
}

static void a_link_that_has_died_in_silence_is_replaced(void **unused)
{
    (void)unused;
    listen_both();
    relay_do(RELAY_MUTE);
    notify("missed", true);
    autorollback struct transaction tx = {0};
    assert_true(store_begin(far, ACCESS_READ, &tx, &err));
    store_rollback(&tx);
    expect_heard(&far_ear, "any: ");
    notify("heard", true);
    expect_heard(&far_ear, "work:heard ");
    expect_heard(&near_ear, "work:missed work:heard ");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        members_test(all_hear_what_is_committed_and_only_others_a_broadcast),
        members_test(broadcasts_outlast_an_outage_up_to_their_limit),
        members_test(a_link_that_has_died_in_silence_is_replaced),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
