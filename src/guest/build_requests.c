#include "guest/build_requests.h"

#include "base/text.h"
#include "guest/build_copy.h"
#include "guest/build_layer.h"
#include "guest/cgroup.h"
#include "guest/disks.h"
#include "guest/egress.h"
#include "guest/run_folder.h"
#include "guest/split.h"
#include "guest/transfer.h"
#include "wire/build_messages.h"

#include <sys/mount.h>

enum {
    ENDING_POLL_MS = 2
};

static struct pulse pulse_of(struct arrival *arrival)
{
    return (struct pulse){arrival_say_busy, arrival};
}

/* The root filesystem as an image has it: without /proc, /dev or anything else mounted in it. */
static bool open_view(int *out, struct error *err)
{
    *out = open_tree(AT_FDCWD, "/", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    return *out >= 0 || fail_errno(err, "cannot open the root filesystem");
}

/* As in a container, the resolver is not the step's to change for the next. */
static void restore_resolver(void)
{
    struct error strange_etc;
    IGNORE(egress_name_resolver("/etc/resolv.conf", false, &strange_etc));
}

static bool send_layer(struct worker *worker, const struct inventory *after, struct pulse pulse,
                       struct error *err)
{
    autoinventory struct inventory before = {0};
    autoclose int view = -1;
    if (!inventory_load(disks_own_folder(), &before, err) || !open_view(&view, err))
        return false;
    autolayer struct layer layer = {view, pulse};
    widen_socket(worker);
    return layer_find(&layer, &before, after, err) && layer_pack(&layer, send_chunk, worker, err);
}

static bool job_take_layer(struct worker *worker, const struct wire_message *request,
                           struct error *err)
{
    const bool note_only = wire_number(request, BUILD_TAG_NOTE_ONLY) != 0;
    /* Packages and Dockerfiles make folders in /run, which the template must have. */
    if (note_only && !run_folder_set_aside(err))
        return false;
    restore_resolver();
    struct arrival nothing = {worker};
    const struct pulse pulse = pulse_of(&nothing);
    const int disk = disks_own_folder();
    autoclose int upper = -1;
    autoinventory struct inventory after = {0};
    return file_open(disk, DISK_UPPER_FOLDER, O_RDONLY | O_DIRECTORY, &upper, err) &&
           inventory_take(upper, pulse, &after, err) &&
           (note_only || send_layer(worker, &after, pulse, err)) &&
           inventory_save(&after, disk, err);
}

static bool find_owner(const struct worker *worker, const char *text, struct owner *out,
                       struct error *err)
{
    autoaccount struct account account = {0};
    if (!account_find(text, buf_slice(&worker->names.passwd), buf_slice(&worker->names.group),
                      &account, err))
        return false;
    *out = (struct owner){account.uid, account.gid};
    return true;
}

/* Docker's rule for COPY without a group: a name has its account's, and a number is both ids. */
static bool read_placing(const struct worker *worker, const struct wire_message *request,
                         struct placing *out, struct error *err)
{
    autofree char *owner = slice_text(wire_bytes(request, BUILD_TAG_OWNER));
    *out = (struct placing){
        .keep_owners = !owner[0] && wire_number(request, BUILD_TAG_KEEP_OWNERS),
        .has_mode = wire_has(request, FILE_TAG_MODE),
        .mode = wire_number(request, FILE_TAG_MODE) & FILE_MODE_BITS,
    };
    if (wire_number(request, BUILD_TAG_TOUCH))
        clock_gettime(CLOCK_REALTIME, &out->modified);
    if (!find_owner(worker, owner, &out->owner, err))
        return false;
    const char *after_number = owner + strspn(owner, "0123456789");
    if (!*after_number || text_equal(after_number, ":"))
        out->owner.gid = out->owner.uid;
    return true;
}

static bool read_path(const struct wire_message *request, char out[GUEST_PATH_MAX_SIZE + 1],
                      struct error *err)
{
    return (wire_text(request, FILE_TAG_PATH, out, GUEST_PATH_MAX_SIZE + 1) && out[0] == '/') ||
           fail(err, ERR_INVALID, "the path is missing, relative or too long");
}

/* So that what is written lands in the image, wherever links lead. */
static bool enter_view(int *view, struct error *err)
{
    return open_view(view, err) && ((fchdir(*view) == 0 && chroot(".") == 0) ||
                                    fail_errno(err, "cannot enter the root filesystem"));
}

static bool rewind_arrival(void *context, struct error *err)
{
    struct arrival *arrival = context;
    arrival->ended = false;
    return invite(arrival->worker, err);
}

static bool job_copy(struct worker *worker, const struct wire_message *request, struct error *err)
{
    char dest[GUEST_PATH_MAX_SIZE + 1];
    struct arrival arrival = {worker};
    struct copying copying = {dest, .rewind = rewind_arrival, .read = receive_piece,
                              .context = &arrival, .pulse = pulse_of(&arrival)};
    autonames struct names sources = {0};
    struct reader fields = rd_start(request->fields);
    for (struct wire_field field; wire_next(&fields, &field);) {
        autofree char *source = field.tag == BUILD_TAG_SOURCE ? slice_text(field.value) : NULL;
        if (source)
            names_add(&sources, source);
    }
    autofree char *name = slice_text(wire_bytes(request, BUILD_TAG_NAME));
    autoclose int view = -1;
    bool copied = read_placing(worker, request, &copying.placing, err) &&
                  read_path(request, dest, err) && enter_view(&view, err) &&
                  (sources.count ? copy_from_archive(&copying, &sources, err)
                                 : copy_one_file(&copying, name, err));
    buf_free(&arrival.frame);
    return copied;
}

static bool job_make_workdir(struct worker *worker, const struct wire_message *request,
                             struct error *err)
{
    char path[GUEST_PATH_MAX_SIZE + 1];
    autofree char *user = slice_text(wire_bytes(request, BUILD_TAG_OWNER));
    struct owner owner;
    return read_path(request, path, err) && find_owner(worker, user, &owner, err) &&
           place_folders(path, owner, err);
}

struct ending {
    struct connection *connection;
    struct timer poll;
};

static void ending_free(struct connection *connection)
{
    struct ending *ending = connection->context;
    connection->conversation = NULL;
    timer_stop(&ending->poll);
    free(ending);
}

static void look_for_survivors(struct timer *poll)
{
    struct connection *connection = OWNER_OF(poll, struct ending, poll)->connection;
    if (!cgroups_reset()) {
        timer_start(poll, ENDING_POLL_MS);
        return;
    }
    ending_free(connection);
    connection_answer(connection, NULL);
}

static void handle_end_workload(struct connection *connection, const struct wire_message *request)
{
    (void)request;
    struct error err;
    if (!cgroups_kill(&err)) {
        connection_answer(connection, &err);
        return;
    }
    static const struct conversation waiting = {.closed = ending_free};
    struct ending *ending = must_alloc(sizeof(*ending));
    *ending = (struct ending){connection, {look_for_survivors}};
    connection->conversation = &waiting;
    connection->context = ending;
    look_for_survivors(&ending->poll);
}

static void handle_take_layer(struct connection *connection, const struct wire_message *request)
{
    worker_start_with(connection, request, job_take_layer, disks_own_folder());
}

static void handle_copy(struct connection *connection, const struct wire_message *request)
{
    worker_start(connection, request, job_copy);
}

static void handle_make_workdir(struct connection *connection, const struct wire_message *request)
{
    worker_start(connection, request, job_make_workdir);
}

message_handler *build_handler(uint16_t type)
{
    static message_handler *const handlers[] = {
        [BUILD_TAKE_LAYER - AGENT_BUILDS] = handle_take_layer,
        [BUILD_COPY - AGENT_BUILDS] = handle_copy,
        [BUILD_MAKE_WORKDIR - AGENT_BUILDS] = handle_make_workdir,
        [BUILD_END_WORKLOAD - AGENT_BUILDS] = handle_end_workload,
    };
    size_t index = (size_t)type - AGENT_BUILDS;
    return index < COUNT_OF(handlers) ? handlers[index] : NULL;
}
