#include "quoted_json.h"

#include "gateway/bounds.h"
#include "gateway/dialler/reach.h"
#include "gateway_rig.h"

#include <ifaddrs.h>

#define ONLY(rules) "{'egress':{'default_action':'deny','allow':[" rules "]}}"
#define ALL_BUT(rules) "{'egress':{'default_action':'allow','deny':[" rules "]}}"
#define ALL ALL_BUT("")
#define NAME "{'domain':'a.test'}"
#define RANGE "{'cidr':'192.0.2.0/24'}"
#define BY_CEILING "the organisation's egress ceiling: "

static struct policy policy;
static struct bounds bounds;

static void given(const char *own, const char *ceiling)
{
    policy_free(&policy);
    bounds_free(&bounds);
    json_auto_t *own_json = json_of(own);
    json_auto_t *bounds_json = json_pack("{so}", BOUNDS_CEILING, json_of(ceiling));
    assert_true(policy_parse(own_json, &policy, NULL, &problem));
    assert_true(bounds_parse(bounds_json, &bounds, NULL, &problem));
}

static struct address address_of(const char *text)
{
    struct address address;
    assert_true(address_parse(text, &address));
    return address;
}

static struct target to(enum carrier carrier, const char *name, const char *address)
{
    struct target target = {carrier, .has_address = true, .address = address_of(address),
                            .port = PORT_HTTPS};
    text_copy(target.name, HOST_SIZE, name);
    return target;
}

static struct judgement judge(struct target target)
{
    return bounds_judge_connection(&bounds, &policy, &target);
}

/* `peer` is NULL for a proxy that resolves the name. */
static bool may_dial(struct target target, const char *peer)
{
    const struct address address = address_of(peer ? peer : "::");
    return bounds_judge_resolved(&bounds, &policy, &target, peer ? &address : NULL).allowed;
}

static void traffic_needs_the_leave_of_both(void **unused)
{
    (void)unused;
    given(ONLY(NAME ",{'domain':'own.test'}"), ONLY(NAME ",{'domain':'ceiling.test'}"));
    const char *const cases[][2] = {{"a.test", "allow domain a.test"},
                                    {"own.test", BY_CEILING "default deny"},
                                    {"ceiling.test", "default deny"},
                                    {"neither.test", BY_CEILING "default deny"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct judgement verdicts[] = {
            bounds_judge_name(&bounds, &policy, cases[i][0]),
            judge(to(CARRIER_TLS, cases[i][0], "192.0.2.1")),
            bounds_judge_request(&bounds, &policy,
                                 (struct target[]){to(CARRIER_HTTP, cases[i][0], "192.0.2.1")},
                                 "GET", "/")};
        for (size_t j = 0; j < COUNT_OF(verdicts); j++) {
            assert_int_equal(verdicts[j].allowed, i == 0);
            assert_string_equal(verdicts[j].reason, cases[i][1]);
        }
    }
    given("{'egress':{'default_action':'allow','precedence':'allow','allow':[" NAME "]}}",
          ALL_BUT(NAME));
    assert_string_equal(judge(to(CARRIER_TLS, "a.test", "192.0.2.1")).reason,
                        BY_CEILING "deny domain a.test");
}

static void a_name_and_an_address_do_not_add_up(void **unused)
{
    (void)unused;
    const struct target claimed = to(CARRIER_TLS, "a.test", "192.0.2.1");
    for (int swapped = 0; swapped < 2; swapped++) {
        given(swapped ? ONLY(NAME) : ONLY(RANGE), swapped ? ONLY(RANGE) : ONLY(NAME));
        assert_true(judge(claimed).allowed && judge(claimed).by_name);
        assert_true(may_dial(claimed, "192.0.2.1") && may_dial(claimed, "192.0.2.2"));
        assert_false(may_dial(claimed, "198.51.100.1"));
        assert_false(may_dial(claimed, NULL));
        assert_false(judge(to(CARRIER_TLS, "", "192.0.2.1")).allowed);
    }
    given(ALL, ALL_BUT("{'cidr':'198.51.100.0/24'}"));
    assert_false(may_dial(claimed, "198.51.100.1"));
    assert_true(may_dial(claimed, "192.0.2.9"));
    /* A ceiling that only denies leaves an address rule its meaning. */
    given(ONLY(RANGE), ALL_BUT("{'domain':'b.test'}"));
    assert_true(judge(claimed).allowed && !judge(claimed).by_name);
}

static void a_policy_cannot_exempt_a_host_from_the_ceiling_s_paths(void **unused)
{
    (void)unused;
    given("{'egress':{'default_action':'allow'},'tls_interception':'on',"
          "'tls_interception_exemptions':['a.test']}",
          "{'tls_interception':'on','egress':{'default_action':'deny','allow':["
          "{'domain':'a.test','methods':['GET'],'path_prefixes':['/v1']}]}}");
    const struct target target = to(CARRIER_TLS, "a.test", "192.0.2.1");
    assert_true(judge(target).intercept && judge(target).per_request);
    assert_true(bounds_judge_request(&bounds, &policy, &target, "GET", "/v1/a").allowed);
    assert_false(bounds_judge_request(&bounds, &policy, &target, "PUT", "/v1/a").allowed);
    assert_false(judge(to(CARRIER_OPAQUE, "a.test", "192.0.2.1")).allowed);

    struct host host;
    assert_true(host_parse(text_slice("a.test"), &host));
    assert_true(bounds_judge_fetch(&bounds, &host, PORT_HTTPS, "/v1/a?b", NULL).allowed);
    assert_false(bounds_judge_fetch(&bounds, &host, PORT_HTTPS, "/v2/", NULL).allowed);
    assert_false(bounds_judge_fetch(&bounds, &host, 5000, "/v1/a", NULL).allowed);
}

static void bad_bounds_are_refused_by_field(void **unused)
{
    (void)unused;
    const char *const cases[][2] = {
        {"{'private_ranges':'10.0.0.0/8'}", "private_ranges must be an array"},
        {"{'private_ranges':[10]}", "private_ranges[0] must be text"},
        {"{'private_ranges':['10.0.0.0/8','lan']}", "private_ranges[1]: 'lan' is not a range"},
        {"{'private_ranges':['10.0.0.0/7']}", "does not lie within"},
        {"{'private_ranges':['0.0.0.0/0']}", "does not lie within"},
        {"{'private_ranges':['127.0.0.0/8']}", "does not lie within"},
        {"{'private_ranges':['fe80::/10']}", "does not lie within"},
        {"{'egress_ceiling':" ONLY("{'domain':'a..test'}") "}", "egress_ceiling.egress.allow[0]"},
        {"{'egress_ceiling':{'egress':{'default_action':'deny'},"
         "'header_rules':[{'host':'a.test','headers':[]}]}}",
         "no credential or header rules"},
        {"{'hours':[9,17]}", "a newer Airlock"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_auto_t *json = json_of(cases[i][0]);
        autobounds struct bounds refused = {0};
        assert_false(bounds_parse(json, &refused, NULL, &problem));
        assert_string_equal(strstr(problem.text, cases[i][1]) ? cases[i][1] : problem.text,
                            cases[i][1]);
    }
    json_auto_t *json = json_of("{'private_ranges':['10.1.2.3/16','10.1.0.0/16','FD00::1']}");
    autobounds struct bounds normal = {0};
    assert_true(bounds_parse(json, &normal, NULL, &problem));
    assert_json(normal.json, "{'private_ranges':['10.1.0.0/16','fd00::1/128']}");
}

/* Only the classifying function is asked: nothing is dialled. */
static void ranges_open_neither_the_platform_nor_the_host(void **unused)
{
    (void)unused;
    struct dialler_options strict = {0}, lax = {0};
    struct ranges none = {0}, widest = {0};
    assert_true(ranges_add(&widest, "10.0.0.0/8", &problem) &&
                ranges_add(&widest, "100.64.0.0/10", &problem) &&
                ranges_add(&widest, "fc00::/7", &problem));
    assert_true(dialler_allow_private(&lax, "0.0.0.0/0", &problem) &&
                dialler_allow_private(&lax, "::/0", &problem));
    struct sockaddr_storage own;
    address_to_socket((struct address[]){address_of("10.0.0.1")}, 0, &own);
    const struct ifaddrs interface = {.ifa_addr = (struct sockaddr *)&own};
    const struct {
        const char *address;
        bool by_range, by_flag;
    } cases[] = {
        {"10.0.0.2", true, true},
        {"100.100.100.199", true, true},
        {"fd00::1", true, true},
        {"10.0.0.1", false, true},
        {"192.168.0.1", false, true},
        {"127.0.0.1", false, true},
        {"169.254.169.254", false, false},
        {"169.254.170.2", false, false},
        {"168.63.129.16", false, false},
        {"100.100.100.200", false, false},
        {"fd00:ec2::254", false, false},
        {"fd20:ce::254", false, false},
        {"64:ff9b::a9fe:a9fe", false, false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct address address = address_of(cases[i].address);
        assert_non_null(reach_blocked(&strict, &none, &interface, &address));
        assert_int_equal(!reach_blocked(&strict, &widest, &interface, &address), cases[i].by_range);
        assert_int_equal(!reach_blocked(&lax, &widest, &interface, &address), cases[i].by_flag);
    }
}

static void *configure_bounded(void *socket)
{
    static struct error err;
    return gateway_configure_bounded(*(int *)socket, text_slice("{}"), -1, -1, SOON, &err) ? NULL
                                                                                           : &err;
}

/* Released gateways take the types 16 and 17, and skip what they do not know in a document. */
static void bounds_come_in_a_request_that_an_old_gateway_refuses(void **unused)
{
    (void)unused;
    int ends[2];
    pthread_t caller;
    autopacket struct wire_packet request = {0};
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends), 0);
    autoclose int ours = ends[0];
    autoclose int theirs = ends[1];
    assert_int_equal(pthread_create(&caller, NULL, configure_bounded, &theirs), 0);
    assert_true(wire_receive(ours, &request, SOON, &problem));
    assert_true(request.message.type > 17);
    autobuf struct buf reply = {0};
    wire_put_error(&reply, &(struct error){ERR_UNSUPPORTED, .text = "unknown"});
    assert_true(io_send_packet(ours, buf_slice(&reply), NULL, SOON, &problem));
    void *result = NULL;
    assert_int_equal(pthread_join(caller, &result), 0);
    assert_non_null(result);
}

static void configure_with(const char *bounds_text)
{
    json_auto_t *json =
        json_pack("{so so}", "policy", json_of(ALL), "bounds", json_of(bounds_text));
    autobuf struct buf text = {0};
    json_append(&text, json);
    autoclose int control = connect_like(rig.fds.control, SOCK_SEQPACKET);
    assert_true(
        gateway_configure_bounded(control, buf_slice(&text), rig.dialler[0], -1, SOON, &problem));
}

static void a_change_cuts_the_flows_that_it_no_longer_covers(void **unused)
{
    (void)unused;
    const char *const narrower[] = {"{'private_ranges':['10.2.0.0/16']}",
                                    "{'private_ranges':['10.1.0.0/16'],'egress_ceiling':" ALL_BUT(
                                        "{'cidr':'10.1.0.0/24'}") "}"};
    for (size_t i = 0; i < COUNT_OF(narrower); i++) {
        configure_with("{'private_ranges':['10.1.0.0/16']}");
        autoclose int guest = connect_like(rig.fds.tcp, SOCK_STREAM);
        autofree char *request = must_format("GET / HTTP/1.1\r\nHost: h%zu.test\r\n\r\n", i);
        autofree char *name = must_format("h%zu.test", i);
        say(guest, text_slice(request));
        answer_dial(DIALLER_RESOLVE, name, "10.1.0.5", -1);
        autoclose int origin = expect_connect("10.1.0.5");
        hear(origin, text_slice("GET / HTTP/1.1\r\n"));

        configure_with("{'private_ranges':['10.1.0.0/24'],'egress_ceiling':" ALL_BUT(NAME) "}");
        assert_true(is_quiet(guest));
        configure_with(narrower[i]);
        assert_int_equal(ending_of(guest), ECONNRESET);
        expect_last_decision(name,
                             "cut by a change of the organisation's egress ceiling or ranges");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(traffic_needs_the_leave_of_both),
        cmocka_unit_test(a_name_and_an_address_do_not_add_up),
        cmocka_unit_test(a_policy_cannot_exempt_a_host_from_the_ceiling_s_paths),
        cmocka_unit_test(bad_bounds_are_refused_by_field),
        cmocka_unit_test(ranges_open_neither_the_platform_nor_the_host),
        cmocka_unit_test(bounds_come_in_a_request_that_an_old_gateway_refuses),
        cmocka_unit_test(a_change_cuts_the_flows_that_it_no_longer_covers),
    };
    return cmocka_run_group_tests(tests, rig_start, rig_stop);
}
