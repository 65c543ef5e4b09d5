#include "cli/serve.h"

#include "api/telemetry/otlp.h"
#include "base/log.h"
#include "base/log_json.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/config.h"
#include "cli/serve_state.h"
#include "control/control.h"
#include "image/imager/imager.h"
#include "node/pool.h"

#include <pwd.h>
#include <strings.h>
#include <sys/stat.h>

enum {
    POOL_DEFAULT_SIZE = 2,
    OVERCOMMIT_MAX = 100,
    RATE_MAX_MIB = 16 * 1024,
};

static bool parse_overcommit(const char *text, uint32_t *percent, struct error *err)
{
    char *end = NULL;
    double ratio = strtod(text, &end);
    if (*end || !(ratio >= 0.1 && ratio <= OVERCOMMIT_MAX))
        return fail(err, ERR_INVALID, "--overcommit takes a ratio from 0.1 to %d, not \"%s\"",
                    OVERCOMMIT_MAX, text);
    *percent = (uint32_t)(ratio * 100 + 0.5);
    return true;
}

static bool parse_default_egress(const char *flag, const char *text, bool *internet,
                                 struct error *err)
{
    *internet = strcasecmp(text, "internet") == 0;
    return *internet || strcasecmp(text, "none") == 0 ||
           fail(err, ERR_INVALID, "--%s takes internet or none, not \"%s\"", flag, text);
}

static bool parse_log_format(const char *text, bool *json, struct error *err)
{
    *json = strcasecmp(text, "json") == 0;
    return *json || strcasecmp(text, "text") == 0 ||
           fail(err, ERR_INVALID, "--log-format takes text or json, not \"%s\"", text);
}

static bool parse_plain_registries(const struct arguments *given, struct names *out,
                                   struct error *err)
{
    for (size_t i = 0; i < given->count; i++) {
        char registry[IMAGE_REFERENCE_SIZE];
        if (!image_registry_parse(given->item[i], registry, err))
            return fail_wrap(err, "--insecure-registry");
        names_add(out, registry);
    }
    return true;
}

static bool needs_root(const struct serve_options *options)
{
    if (!options->stop && !options->purge)
        return options->cluster.runs_sandboxes;
    struct stat status;
    autofree char *lock = must_format("%s/" STATE_LOCK_FILE, options->state);
    return stat(lock, &status) < 0 || status.st_uid != geteuid();
}

static bool dispatch(const struct serve_options *options, struct error *err)
{
    if (geteuid() != 0 && needs_root(options))
        return fail(err, ERR_DENIED,
                    "the server needs root to build jails, and gives it up as it "
                    "starts: run this with sudo");
    umask(022);
    if (options->stop || options->purge)
        return (!options->stop || serve_stop(options, err)) &&
               (!options->purge || serve_purge(options, err));
    int nobody_waits = -1;
    return options->detach ? serve_detach(options, err) : serve_run(options, &nobody_waits, err);
}

/* Those that need reading, as typed. */
struct serve_flags {
    const char *overcommit, *e2b_egress, *build_egress, *log_format, *owner, *config_path;
    uint32_t max_image_mib;
    bool on_demand;
    struct arguments plain_registries;
    struct naming_flags naming;
    struct egress_flags egress;
    struct cluster_flags cluster;
    struct team_flags teams;
    struct config_file config; /* owns what came from the file */
};

static void serve_flags_free(struct serve_flags *flags)
{
    arguments_free(&flags->plain_registries);
    naming_flags_free(&flags->naming);
    egress_flags_free(&flags->egress);
    config_file_free(&flags->config);
}

static bool ending_needs(const struct serve_options *options, const char *name)
{
    if (text_equal(name, "state"))
        return !config_chosen_state(options->state);
    return options->purge && (text_equal(name, "owner") || text_equal(name, "vmm"));
}

/* To end a server takes little of the file, and a mistake in the rest must not prevent it. */
static bool add_configuration(const char *path, const struct cli_syntax *syntax,
                              const struct serve_options *options, struct config_file *config,
                              struct error *err)
{
    if (!options->stop && !options->purge)
        return config_read(path, config, err) && config_apply(config, syntax, err);
    if (!options->purge && config_chosen_state(options->state))
        return true;
    if (!config_read(path, config, err))
        return false;
    for (size_t i = 0; i < syntax->option_count; i++) {
        const struct cli_option *option = &syntax->options[i];
        if (!syntax->given[i] && ending_needs(options, option->name) &&
            !config_apply_one(config, option, err))
            return false;
        syntax->given[i] = true;
    }
    /* This only checks. A misspelled `state` must not turn a purge on the default folder. */
    return !options->purge || config_chosen_state(options->state) ||
           config_apply(config, syntax, err);
}

static bool parse_with_file(const struct cli_option *table, size_t count, int argc, char **argv,
                            const struct serve_options *options, struct serve_flags *flags,
                            int *status)
{
    autofree bool *given = must_alloc(count * sizeof(*given));
    const struct cli_syntax syntax = {
        .command = "serve",
        .about = "Run the server. It starts as root, leaves that to a small launcher process, and\n"
                 "serves as an unprivileged user. Sandboxes keep running when it stops.",
        .examples =
            "sudo airlock serve\nsudo airlock serve --detach --pool 8\nsudo airlock serve --stop",
        .options = table,
        .option_count = count,
        .given = given,
    };
    struct error err;
    if (!cli_parse(&syntax, argc, argv, NULL, status))
        return false;
    if (add_configuration(flags->config_path, &syntax, options, &flags->config, &err))
        return true;
    cli_say("%s", err.text);
    *status = CLI_EXIT_USAGE;
    return false;
}

static bool parse_flags(int argc, char **argv, struct serve_options *options,
                        struct serve_flags *flags, int *status)
{
    const struct cli_option table[] = {
        {"config", 0, "FILE", "more flags, or none (default " CONFIG_DEFAULT_PATH ")",
         .text = &flags->config_path, .one_off = true},
        {"state", 0, "DIR", "where all is stored (default " CLI_DEFAULT_STATE ")",
         .text = &options->state, .variable = STATE_VARIABLE},
        {"owner", 0, "USER", "gets a token, as root does (default: who ran sudo)",
         .text = &flags->owner},
        {"listen", 0, "ADDR:PORT", "the management API (default 127.0.0.1:8080)",
         .text = &options->listen},
        {"data-listen", 0, "ADDR:PORT", "the data plane (default 127.0.0.1:8090)",
         .text = &options->data_listen},
        {"tls-cert", 0, "FILE", "serve TLS on both, with this PEM chain; repeatable",
         .list = &flags->naming.certificate_files},
        {"tls-key", 0, "FILE", "the key of each such chain", .list = &flags->naming.key_files},
        {"domain", 0, "NAME[:PORT]", "guests' ports are at PORT-ID.NAME",
         .text = &flags->naming.domain},
        {"url", 0, "URL", "where clients find the management API", .text = &flags->naming.url},
        {"data-url", 0, "URL", "where clients find the data plane",
         .text = &flags->naming.data_url},
        {"vmm", 0, "NAME", "auto, firecracker or qemu (default auto)", .text = &options->vmm},
        {"kernel", 0, "FILE", "another guest kernel, with virtio built in",
         .text = &options->kernel},
        {"pool", 0, "N", "sandboxes to keep ready (default 2)", .number = &options->pool,
         .max = POOL_MAX_SIZE},
        {"max-memory", 0, "SIZE", "memory for all VMs (default: most of the host's)",
         .mebibytes = &options->max_memory_mib, .min = MEMORY_MIN_MIB, .max = UINT32_MAX},
        {"overcommit", 0, "RATIO", "promise this many times that memory (default 1)",
         .text = &flags->overcommit},
        {"min-memory", 0, "SIZE", "the smallest sandbox allowed (default 512)",
         .mebibytes = &options->min_memory_mib, .min = MEMORY_MIN_MIB,
         .max = MEMORY_CONTRACT_MIN_MIB},
        {"max-sandboxes", 0, "N", "sandboxes allowed at once (default: no limit)",
         .number = &options->max_sandboxes, .max = UINT32_MAX},
        {"disk-rate", 0, "SIZE", "per second, for each disk of a sandbox (default: no limit)",
         .mebibytes = &options->rates.disk_mib_per_s, .max = RATE_MAX_MIB},
        {"disk-iops", 0, "N", "operations per second, likewise",
         .number = &options->rates.disk_iops, .max = UINT32_MAX},
        {"net-rate", 0, "SIZE", "per second each way, for each sandbox (default: no limit)",
         .mebibytes = &options->rates.net_mib_per_s, .max = RATE_MAX_MIB},
        {"dns", 0, "ADDR[:PORT]", "a resolver to ask instead of the host's",
         .list = &flags->egress.resolvers},
        {"allow-private", 0, "CIDR", "a private range that policies may allow",
         .list = &flags->egress.private_ranges},
        {"upstream-ca", 0, "FILE", "more roots for intercepted origins, as PEM",
         .list = &flags->egress.root_files},
        {"upstream-proxy", 0, "URL", "connect through http://[USER:PASS@]HOST:PORT",
         .text = &flags->egress.proxy, .variable = PROXY_VARIABLE},
        {"upstream-proxy-resolves", 0, NULL, "that proxy resolves names and blocks addresses",
         .flag = &flags->egress.proxy_resolves},
        {"egress-profile", 0, "NAME=FILE", "a piece of policy that creates can name",
         .list = &flags->egress.profiles},
        {"e2b-egress", 0, "WHAT", "internet (default) or none, for E2B's creates",
         .text = &flags->e2b_egress},
        {"build-egress", 0, "WHAT", "the same for builds that name no policy",
         .text = &flags->build_egress},
        {"insecure-registry", 0, "HOST[:PORT]", "pull from it by plain HTTP; repeatable",
         .list = &flags->plain_registries},
        {"max-image", 0, "SIZE", "the largest image, unpacked, or upload (default 64g)",
         .mebibytes = &flags->max_image_mib, .min = 1, .max = UINT32_MAX},
        {"role", 0, "ROLE", "in a cluster: api, worker or all (default all)",
         .text = &flags->cluster.role},
        CLUSTER_ACCESS_OPTIONS(&flags->cluster.access),
        {"peer-listen", 0, "ADDR:PORT", "where a worker takes API replicas' calls (default :8070)",
         .text = &flags->cluster.peer_listen},
        {"peer-address", 0, "HOST:PORT", "where they find that",
         .text = &flags->cluster.peer_address},
        {"node-name", 0, "NAME", "a worker's name (default: the host's)",
         .text = &flags->cluster.name},
        {"lease", 0, "DURATION", "how long a worker may be out of touch (default 30s)",
         .duration = &flags->cluster.lease},
        {"drain-on-stop", 0, NULL, "move a worker's sandboxes away before it stops",
         .flag = &flags->cluster.drain_on_stop},
        {"drain-timeout", 0, "DURATION", "the longest that this may take (default 10m)",
         .duration = &flags->cluster.drain_timeout},
        {"emulate", 0, NULL, "let a worker without KVM join, for testing",
         .flag = &flags->cluster.emulate},
        TEAM_OPTIONS(&flags->teams),
        {"metrics-listen", 0, "ADDR:PORT", "serve /metrics there, to anyone",
         .text = &options->metrics_listen},
        {"log-format", 0, "NAME", "text (default) or json, which also logs requests",
         .text = &flags->log_format},
        {"otlp-endpoint", 0, "URL", "send traces to this OTLP/HTTP collector",
         .text = &options->otlp_endpoint},
        {"detach", 'd', NULL, "run in the background, unless a server runs already",
         .flag = &options->detach, .one_off = true},
        {"stop", 0, NULL, "stop the server; its sandboxes keep running", .flag = &options->stop,
         .one_off = true},
        {"purge", 0, NULL, "destroy every sandbox and record of a stopped server",
         .flag = &options->purge, .one_off = true},
        /* From a command that found no server. */
        {"on-demand", 0, NULL, NULL, .flag = &flags->on_demand, .one_off = true},
    };
    return parse_with_file(table, COUNT_OF(table), argc, argv, options, flags, status);
}

static bool parse_owner(const char *name, uid_t *out, struct error *err)
{
    const struct passwd *user = name ? getpwnam(name) : NULL;
    uint64_t uid = user ? user->pw_uid : state_default_operator();
    if (name && !user && !text_to_number(name, UINT32_MAX - 1, &uid))
        return fail(err, ERR_INVALID, "--owner: this host has no user \"%s\"", name);
    *out = (uid_t)uid;
    return true;
}

static bool refuse_unasked_member(const struct serve_flags *flags, struct error *err)
{
    const struct cluster_flags *cluster = &flags->cluster;
    return !flags->on_demand || !flags->config.path ||
           !(cluster->access.database ||
             (cluster->role && strcasecmp(cluster->role, "all") != 0)) ||
           fail(err, ERR_PRECONDITION,
                "with %s a new server would join a cluster: use `airlock login URL`, or start it "
                "yourself",
                flags->config.path);
}

static bool read_flags(const struct serve_flags *flags, struct serve_options *options,
                       struct error *err)
{
    bool ends_server = options->stop || options->purge;
    options->state = config_state_or_default(options->state);
    options->owner = state_default_operator(); /* for a purge whose owner's account is gone */
    options->building.max_size = flags->max_image_mib * MIB;
    return refuse_unasked_member(flags, err) &&
           (parse_owner(flags->owner, &options->owner, err) || ends_server) &&
           (ends_server || cluster_settings_read(&flags->cluster, &options->cluster, err)) &&
           team_settings_read(&flags->teams, &options->teams, err) &&
           egress_settings_read(&flags->egress, &options->egress, err) &&
           parse_log_format(flags->log_format, &options->json_log, err) &&
           (!options->otlp_endpoint || otlp_check_endpoint(options->otlp_endpoint, err)) &&
           parse_overcommit(flags->overcommit, &options->overcommit_percent, err) &&
           parse_default_egress("e2b-egress", flags->e2b_egress, &options->e2b_internet, err) &&
           parse_default_egress("build-egress", flags->build_egress, &options->building.internet,
                                err) &&
           parse_plain_registries(&flags->plain_registries, &options->building.plain_registries,
                                  err) &&
           naming_read(&flags->naming, &options->naming, err);
}

int serve_main(int argc, char **argv)
{
    struct serve_options options = {
        .vmm = "auto", .pool = POOL_DEFAULT_SIZE, .min_memory_mib = MEMORY_CONTRACT_MIN_MIB};
    __attribute__((cleanup(serve_flags_free))) struct serve_flags flags = {
        .overcommit = "1",
        .e2b_egress = "internet",
        .build_egress = "internet",
        .log_format = "text",
        .max_image_mib = IMAGE_DEFAULT_MAX_MIB,
    };
    int status = 0;
    if (!parse_flags(argc, argv, &options, &flags, &status))
        return status;

    struct error err;
    bool valid = read_flags(&flags, &options, &err);
    if (valid && !options.stop && !options.purge)
        config_announce(&flags.config);
    bool done = valid && dispatch(&options, &err);
    if (!done && (!valid || err.kind == ERR_INVALID || err.kind == ERR_NOT_FOUND))
        config_blame(&flags.config, &err);
    cluster_access_free(&options.cluster.access);
    certificates_free(&options.naming.certificates);
    egress_settings_free(&options.egress);
    names_free(&options.building.plain_registries);
    if (done)
        return 0;
    if (log_uses_json())
        log_error("%s", err.text);
    else
        cli_say("%s", err.text);
    return err.kind == ERR_INVALID ? CLI_EXIT_USAGE : CLI_EXIT_FAILURE;
}
