/* A sandbox's network policy: its one parser, and what it says about traffic. No I/O. */
#pragma once

#include "base/json.h"
#include "gateway/host.h"
#include "gateway/path.h"

enum {
    POLICY_MAX_RULES = 1024, /* in each of allow, deny and the exemptions */
    POLICY_MAX_ITEMS = 64,   /* in a rule's ports, methods or path prefixes */
    POLICY_MAX_CREDENTIAL_RULES = 128,
    POLICY_MAX_BINDINGS = 16, /* in a credential rule, and on a request */
    POLICY_MAX_HEADER_RULES = 128,
    POLICY_MAX_HEADERS = 32,     /* in a header rule */
    POLICY_MAX_PARTS = 16,       /* in a header's value */
    POLICY_MAX_ALL_PARTS = 2048, /* in all of them */
    POLICY_MAX_TEXT = 8192,      /* of a part */
    POLICY_METHOD_SIZE = 32,
    POLICY_ID_SIZE = 129,
    POLICY_FIELD_SIZE = 160,
    REASON_SIZE = 320,
    PORT_HTTP = 80,
    PORT_HTTPS = 443,
};

static inline bool is_web_port(uint16_t port)
{
    return port == PORT_HTTP || port == PORT_HTTPS;
}

/* Every pointer in a rule points into its policy's `json`. An absent list is NULL. */
struct rule {
    const json_t *json;
    const char *kind;    /* "ip", "cidr", "domain" or "wildcard_domain" */
    const char *subject; /* the value under that key */
    bool by_address;
    struct cidr range;
    const json_t *ports, *methods, *path_prefixes;
};

struct rules {
    struct rule *item;
    size_t count;
};

enum scheme {
    SCHEME_RAW,
    SCHEME_BEARER,
    SCHEME_BASIC,
    SCHEME_AUTO,
    SCHEME_TEMPLATE
};

#define TEMPLATE_PLACE "{secret}"

struct binding {
    const char *rule_id;
    const char *header_name; /* as written: compare it in any letter case */
    const char *reference_id;
    enum scheme scheme;
    const char *username; /* set for basic, optional for auto, otherwise NULL */
    const char *template; /* for that scheme: holds TEMPLATE_PLACE at least once */
};

struct credential_rule {
    const json_t *json;
    const char *id;
    const char *host; /* as in struct host */
    uint16_t port;
    const char *path_prefix; /* or NULL */
    const json_t *methods;
    struct binding binding[POLICY_MAX_BINDINGS];
    size_t binding_count;
};

#define HEADER_RULES "header_rules"

/* A piece of a header's value. One of the three is set; a gateway is given nothing sealed. */
struct part {
    json_t *json;
    const char *host, *header; /* where it goes */
    const char *text, *sealed, *reference_id;
    bool masked;
};

/* Never changed once parsed. {0} denies everything. */
struct policy {
    json_t *json; /* canonical: names normal, no repeats, and the contract's defaults left out */
    bool default_allow;
    bool allow_first; /* an allow rule without methods or paths outweighs every deny rule */
    bool intercepts;  /* all TLS; otherwise only that to the hosts of header rules */
    struct rules allow, deny, exemptions;
    struct credential_rule *credential;
    size_t credential_count;
    const json_t *header_rules; /* of {host, headers: [{name, value: [PART]}]} */
    struct part *part;          /* of all their values */
    size_t part_count;
};

/* Where a policy is wrong. The error's text names the field too. */
struct policy_fault {
    char field[POLICY_FIELD_SIZE]; /* such as "network_policy.egress.allow[2].ports[0]" */
    bool shape; /* a missing or unknown field or choice, or a wrong type; else a bad value */
};

#define autopolicy __attribute__((cleanup(policy_free)))
void policy_free(struct policy *policy);
/* NULL is the default policy, which denies all. Fails with ERR_INVALID. `fault` may be NULL. */
MUST_USE bool policy_parse(const json_t *json, struct policy *out, struct policy_fault *fault,
                           struct error *err);
/*
 * `base` (or NULL) with a fragment added: a policy in which every field is optional. Lists are
 * joined; interception is on, the default is to allow, and allowing comes first, if either says so.
 */
MUST_USE bool policy_merge(const json_t *base, const json_t *fragment, struct policy *out,
                           struct policy_fault *fault, struct error *err);

enum header_standing {
    HEADER_FREE,
    HEADER_RESERVED,
    HEADER_MALFORMED,
};

/* Whether a rule may set a header of this name. */
enum header_standing policy_header_standing(const char *name);

enum carrier {
    CARRIER_OPAQUE, /* a protocol that we do not read */
    CARRIER_TLS,
    CARRIER_HTTP,
};

/* Where a connection wants to go. */
struct target {
    enum carrier carrier;
    char name[HOST_SIZE]; /* normal, or "" */
    bool name_inferred;   /* from an answer that the gateway gave, not from the connection */
    bool has_address;
    struct address address; /* the one that the guest used */
    uint16_t port;
};

struct judgement {
    bool allowed;
    bool by_name;     /* dial the name; otherwise the address */
    bool intercept;   /* for TLS, whether allowed or not */
    bool per_request; /* methods or paths matter, so only HTTP may pass */
    /* "allow domain a.test", "deny cidr 192.0.2.0/24", "default deny", or a sentence. */
    char reason[REASON_SIZE];
    bool by_default; /* no rule matched */
    bool by_ceiling; /* see bounds.h */
};

/* Whether a resolver may be asked about this name. */
struct judgement policy_judge_name(const struct policy *policy, const char *name);
struct judgement policy_judge_connection(const struct policy *policy, const struct target *target);
/* An allowed request has the route of its connection. `path` may have a query. */
struct judgement policy_judge_request(const struct policy *policy, const struct target *target,
                                      const char *method, const char *path);
/* Whether `address`, which the target's name resolved to, may be dialled. */
struct judgement policy_judge_resolved(const struct policy *policy, const struct target *target,
                                       const struct address *address);
/* Whether a connection to this port could be allowed by the name that it carries. */
bool policy_names_port(const struct policy *policy, uint16_t port);
/* Whether a connection that `before` allowed, and all that is under way on it, may go on. */
bool policy_keeps(const struct policy *before, const struct policy *after,
                  const struct target *target);

/* The one rule for HTTPS to this host: its own, or the longest wildcard's. NULL if it sets nothing.
 */
const json_t *policy_header_rule(const struct policy *policy, const char *host, uint16_t port);
/* Whether such a request asks the origin to send it back. */
bool method_reflects(const char *method);
/* Whether this host, on any port, is sent something that has to be masked. */
bool policy_has_credentials(const struct policy *policy, const char *host);
/* For each header, the binding of the first rule that matches. Returns their number. */
size_t policy_match_credentials(const struct policy *policy, const char *host, uint16_t port,
                                const char *method, const char *path,
                                const struct binding *out[POLICY_MAX_BINDINGS]);
/* `hosts` is a secret's array of names, wildcards and addresses; NULL or empty lets it go anywhere.
 */
bool secret_may_go_to(const json_t *hosts, const char *host);
