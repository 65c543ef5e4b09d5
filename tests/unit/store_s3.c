/* The bucket's URL, the signatures of requests, and the replies. */
#include "unit.h"

#include "base/text.h"
#include "store/s3/reply.h"
#include "store/s3/signature.h"

#define NO_BODY "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
#define WELCOME "44ce7dd67c959e0d3524ffac1771dfbba87d2b6b4b4e99e42034a8b803f8b072"
#define TIME "20130524T000000Z"
#define HOST "examplebucket.s3.amazonaws.com"

static void expect_signature(struct s3_signing signing, const char *names, const char *signature)
{
    const struct s3_site site = {.region = "us-east-1",
                                 .access_key = "AKIAIOSFODNN7EXAMPLE",
                                 .secret_key = "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"};
    autobuf struct buf made = {0};
    autofree char *wanted = must_format("AWS4-HMAC-SHA256 Credential=%s/20130524/us-east-1/s3/"
                                        "aws4_request,SignedHeaders=%s,Signature=%s",
                                        site.access_key, names, signature);
    s3_sign(&made, &site, &signing);
    assert_string_equal(buf_text(&made), wanted);
}

/* The four examples in Amazon S3's API reference, with its made-up login. */
static void signs_as_amazon_does(void **state)
{
    (void)state;
    const struct s3_header ranged[] = {{"host", HOST},
                                       {"range", "bytes=0-9"},
                                       {"x-amz-content-sha256", NO_BODY},
                                       {"x-amz-date", TIME}};
    expect_signature((struct s3_signing){"GET", "/test.txt", "", ranged, 4, NO_BODY, TIME},
                     "host;range;x-amz-content-sha256;x-amz-date",
                     "f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41");

    const struct s3_header putting[] = {{"date", "Fri, 24 May 2013 00:00:00 GMT"},
                                        {"host", HOST},
                                        {"x-amz-content-sha256", WELCOME},
                                        {"x-amz-date", TIME},
                                        {"x-amz-storage-class", "REDUCED_REDUNDANCY"}};
    autobuf struct buf path = {0};
    s3_encode(&path, "/test$file.text", true);
    expect_signature((struct s3_signing){"PUT", buf_text(&path), "", putting, 5, WELCOME, TIME},
                     "date;host;x-amz-content-sha256;x-amz-date;x-amz-storage-class",
                     "98ad721746da40c64f1a55b78f14c238d841ea1380cd77a1b5971af0ece108bd");

    const struct s3_header plain[] = {
        {"host", HOST}, {"x-amz-content-sha256", NO_BODY}, {"x-amz-date", TIME}};
    expect_signature((struct s3_signing){"GET", "/", "lifecycle=", plain, 3, NO_BODY, TIME},
                     "host;x-amz-content-sha256;x-amz-date",
                     "fea454ca298b7da1c68078a5d1bdbfbbe0d65c699e0f91ac7a200a0136783543");
    expect_signature(
        (struct s3_signing){"GET", "/", "max-keys=2&prefix=J", plain, 3, NO_BODY, TIME},
        "host;x-amz-content-sha256;x-amz-date",
        "34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7");
}

static void encodes_all_but_the_unreserved(void **state)
{
    (void)state;
    autobuf struct buf text = {0};
    s3_encode(&text, "a-._~ +/*é", false);
    assert_string_equal(buf_text(&text), "a-._~%20%2B%2F%2A%C3%A9");
}

static int set_login(void **state)
{
    (void)state;
    return clearenv() || setenv("AWS_ACCESS_KEY_ID", "id", 1) ||
           setenv("AWS_SECRET_ACCESS_KEY", "secret\r\n", 1);
}

static void expect_place(const char *url, const char *wanted)
{
    autosite struct s3_site site = {0};
    struct error err;
    assert_string_equal(s3_site_read(url, &site, &err) ? "" : err.text, "");
    autofree char *found = must_format("%s://%s%s [%s] %s", site.scheme, site.host, site.root,
                                       site.prefix, site.region);
    assert_string_equal(found, wanted);
    assert_string_equal(site.secret_key, "secret");
}

static void finds_the_bucket(void **state)
{
    (void)state;
    expect_place("s3://box", "https://box.s3.us-east-1.amazonaws.com [] us-east-1");
    expect_place(" S3://box//a%20b/c/?Region=cn-north-1&\n",
                 "https://box.s3.cn-north-1.amazonaws.com.cn [a b/c/] cn-north-1");
    expect_place("s3://a.b", "https://s3.us-east-1.amazonaws.com/a.b [] us-east-1");
    expect_place("s3://box/p?endpoint=http://s3.test:9000/",
                 "http://s3.test:9000/box [p/] us-east-1");
    expect_place("s3://box?endpoint=HTTPS%3A%2F%2F[::1]:443/s3&region=auto",
                 "https://[::1]/s3/box [] auto");
    setenv("AWS_REGION", "eu-west-1", 1);
    setenv("AWS_ENDPOINT_URL", "http://other.test", 1);
    expect_place("s3://box", "http://other.test/box [] eu-west-1");
    expect_place("s3://box?region=r&endpoint=http://s3.test", "http://s3.test/box [] r");
}

static void expect_refusal(const char *url, const char *cause)
{
    autosite struct s3_site site = {0};
    struct error err;
    assert_false(s3_site_read(url, &site, &err));
    assert_string_equal(strstr(err.text, cause) ? cause : err.text, cause);
    assert_null(strstr(err.text, "hunter2"));
}

static void names_what_is_wrong(void **state)
{
    (void)state;
    expect_refusal("box", "s3://BUCKET");
    expect_refusal("s3://", "bucket's name");
    expect_refusal("s3://me:hunter2@box", "bucket's name");
    expect_refusal("s3://box/../other", "`..`");
    expect_refusal("s3://box/a%0d%0ab", "prefix");
    expect_refusal("s3://box?secret=hunter2", "`secret`");
    expect_refusal("s3://box?region=a&region=b", "twice");
    expect_refusal("s3://box?region", "empty");
    expect_refusal("s3://box?region=other.test", "region");
    expect_refusal("s3://box?endpoint=s3.test:9000", "https://HOST");
    expect_refusal("s3://box?endpoint=file:///etc", "https://HOST");
    expect_refusal("s3://box?endpoint=http://me:hunter2@s3.test", "no login");
    setenv("AWS_CA_BUNDLE", "/no/such/file", 1);
    expect_refusal("s3://box", "AWS_CA_BUNDLE");
    setenv("AWS_SESSION_TOKEN", "hunter2\r\nhost: other.test", 1);
    expect_refusal("s3://box", "AWS_SESSION_TOKEN");
    unsetenv("AWS_ACCESS_KEY_ID");
    expect_refusal("s3://box", "AWS_ACCESS_KEY_ID");
}

static void reads_replies(void **state)
{
    (void)state;
    autoreply struct s3_reply reply = {0};
    assert_true(s3_reply_parse(text_slice("  \n<?xml version=\"1.0\"?><Error><Code>SlowDown</Code>"
                                          "<Message>a &amp; b</Message></Error>"),
                               &reply));
    assert_true(reply.is_error);
    assert_string_equal(reply.code, "SlowDown");
    assert_string_equal(reply.message, "a & b");

    s3_reply_free(&reply);
    assert_true(s3_reply_parse(text_slice("<List><UploadIdMarker>m</UploadIdMarker><Upload>"
                                          "<UploadId>a&lt;1</UploadId></Upload></List>"),
                               &reply));
    assert_false(reply.is_error);
    assert_int_equal(reply.upload_ids.count, 1);
    assert_string_equal(reply.upload_ids.name[0], "a<1");

    assert_false(s3_reply_parse(text_slice("   "), &reply));
    assert_false(s3_reply_parse(text_slice("<Result><ETag>"), &reply));
    assert_false(s3_reply_parse(text_slice("<!DOCTYPE a [<!ENTITY b \"c\">]><a>&b;</a>"), &reply));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(signs_as_amazon_does),
        cmocka_unit_test(encodes_all_but_the_unreserved),
        cmocka_unit_test_setup(finds_the_bucket, set_login),
        cmocka_unit_test_setup(names_what_is_wrong, set_login),
        cmocka_unit_test(reads_replies),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
