/*
 * Makes one call on the bucket of $AIRLOCK_BLOBS, as a member of the cluster in $AIRLOCK_DATABASE
 * whose data folder is the working folder. Its node has files and no VMs. SIGINT cancels the call.
 * A failure is printed as its kind's number and its text.
 */
#include "base/clock.h"
#include "control/cluster/archive.h"
#include "control/cluster/objects.h"
#include "control/cluster/stock.h"
#include "node/layout.h"
#include "node/memories.h"

#include <signal.h>
#include <stdio.h>
#include <sys/signalfd.h>

enum {
    ARGUMENTS_MAX = 16
};

static struct control control = {.library.folder = -1};
static struct library *const library = &control.library;
static struct bucket *bucket;
static struct wait until_interrupted;
static int machines = -1;

static bool open_parts(struct node *node, const char *id, struct machine_parts *out,
                       struct error *err)
{
    (void)node;
    if (!machine_open_parts(machines, id, out, err))
        return false;
    memory_keep(out->base_id, id);
    return true;
}

static bool receive_memory(struct node *node, const char *base_id, const struct file_source *source,
                           struct error *err)
{
    (void)node;
    return memory_receive(machines, base_id, source, err);
}

static bool receive(struct node *node, const char *id, const char *base_id,
                    const struct file_source *source, struct error *err)
{
    (void)node;
    return machine_receive(machines, id, base_id, source, err);
}

static void inspect(struct node *node, const char *id, struct machine_status *out)
{
    (void)node;
    out->state = file_exists(machines, id) ? MACHINE_STOPPED : MACHINE_MISSING;
}

static bool list_blobs(struct node *node, struct names *digests, struct error *err)
{
    (void)node;
    return machines_list_blobs(digests, err);
}

static void drop_memories(struct node *node, bool short_of_room)
{
    (void)node;
    memories_drop(short_of_room);
}

static void forget_blob(struct node *node, const char *digest)
{
    (void)node, (void)digest;
}

static const struct node_operations operations = {
    .open_parts = open_parts,
    .receive_memory = receive_memory,
    .receive = receive,
    .inspect = inspect,
    .list_blobs = list_blobs,
    .drop_memories = drop_memories,
    .forget_blob = forget_blob,
};
static struct node worker = {&operations};

static bool check(char **words, struct error *err)
{
    (void)words;
    return bucket_check(bucket, until_interrupted, err);
}

static bool put(char **words, struct error *err)
{
    autoclose int file = -1;
    uint64_t size = 0;
    return file_open(AT_FDCWD, words[1], O_RDONLY, &file, err) &&
           bucket_put(bucket, words[0], (struct object_files){&file, 1}, &size, until_interrupted,
                      err) &&
           printf("%zu\n", size);
}

static bool get(char **words, struct error *err)
{
    autoclose int file = -1;
    unsigned present = 0;
    return file_create(AT_FDCWD, words[1], 0600, &file, err) &&
           bucket_get(bucket, words[0], (struct object_files){&file, 1}, &present,
                      until_interrupted, err);
}

static bool save(char **words, struct error *err)
{
    char id[ID_SIZE];
    return archive_save(&control, control.default_org_id, words[0], id, until_interrupted, err) &&
           printf("%s\n", id);
}

static bool keep(char **words, struct error *err)
{
    autorollback struct transaction tx = {0};
    return store_begin(control.store, ACCESS_PROMISE, &tx, err) &&
           store_keep_archive(&tx, words[0], err) && store_commit(&tx, err);
}

static bool drop(char **words, struct error *err)
{
    autorollback struct transaction tx = {0};
    return store_begin(control.store, ACCESS_PROMISE, &tx, err) &&
           store_drop_archive(&tx, words[0], err) && store_commit(&tx, err);
}

struct task {
    char *word;
    pthread_t thread;
    bool done;
    struct error err;
};

/* The word is a digest, or ARCHIVE=MACHINE. */
static void *fetch_one(void *argument)
{
    struct task *task = argument;
    const char *what = strsep(&task->word, "=");
    task->done = task->word
                     ? archive_load(&control, what, task->word, until_interrupted, &task->err)
                     : library_fetch(library, what, until_interrupted, &task->err);
    return NULL;
}

/* All at once. */
static bool fetch(char **words, struct error *err)
{
    struct task tasks[ARGUMENTS_MAX] = {0};
    size_t count = 0;
    for (; words[count]; count++) {
        tasks[count].word = words[count];
        if (pthread_create(&tasks[count].thread, NULL, fetch_one, &tasks[count]))
            abort();
    }
    bool done = true;
    for (size_t i = 0; i < count; i++) {
        pthread_join(tasks[i].thread, NULL);
        done &= tasks[i].done;
        if (!tasks[i].done)
            *err = tasks[i].err;
    }
    return done;
}

static bool add(struct loan *loan, const char *path, char digest[DIGEST_SIZE], struct error *err)
{
    autoclose int file = -1;
    autoblobdraft struct blob_draft draft = BLOB_DRAFT_NONE;
    loan_begin(library, loan);
    return file_open(AT_FDCWD, path, O_RDONLY, &file, err) &&
           blob_draft_open(library->folder, &draft, err) && file_copy(file, draft.fd, err) &&
           loan_add(loan, &draft, NULL, digest, err) && printf("%s\n", digest);
}

/* As an API replica. */
static bool upload(char **words, struct error *err)
{
    autoloan struct loan loan = {0};
    struct cache_entry entry = {0};
    const struct cache_key key = {control.default_org_id, CACHE_UPLOAD, entry.digest};
    library->node = NULL;
    struct refusal why = {0};
    bool done =
        add(&loan, words[0], entry.digest, &why.error) && loan_remember(&loan, key, &entry, &why);
    *err = why.error;
    return done;
}

/* As a build, which has made a blob that no record names yet. */
static bool borrow(char **words, struct error *err)
{
    autoloan struct loan loan = {0};
    char digest[DIGEST_SIZE];
    return add(&loan, words[0], digest, err) && fflush(stdout) == 0 &&
           wait_fd(until_interrupted.cancel_fd, POLLIN, wait_until_canceled(-1), err);
}

static bool offer(char **words, struct error *err)
{
    return stock_offer(&control, text_slice(words[0]), err);
}

/* As the sweeper would, so many minutes from now. */
static bool sweep(char **words, struct error *err)
{
    uint64_t minutes = 0, freed = 0;
    if (!text_to_number(words[0], INT32_MAX, &minutes) ||
        !collect_garbage(&control, false, &freed, err))
        return false;
    for (bool more = true; more;) {
        more = false;
        if (!objects_sweep(library, clock_wall_ms() + (int64_t)minutes * 60 * 1000, &more, err))
            return false;
    }
    return library_drop_removed(library, err) && cache_yield_room(&control, err);
}

static bool join(struct error *err)
{
    autoclose int bases = -1;
    autorollback struct transaction tx = {0};
    if (!store_open(getenv("AIRLOCK_DATABASE"), &control.store, err) ||
        !folder_open(AT_FDCWD, MACHINES_FOLDER, PRIVATE_FOLDER, &machines, err) ||
        !folder_open(AT_FDCWD, BASES_FOLDER, PRIVATE_FOLDER, &bases, err) ||
        !library_open(library, control.store, BLOBS_FOLDER, err))
        return false;
    control.node = &worker;
    library_join(library, bucket, &worker, until_interrupted.cancel_fd);
    return store_begin(control.store, ACCESS_PROMISE, &tx, err) &&
           store_ensure_org(&tx, "default", control.default_org_id, err) && store_commit(&tx, err);
}

static bool run(char **words, struct error *err)
{
    static const struct {
        const char *name;
        bool (*run)(char **words, struct error *err);
        bool joins;
    } calls[] = {
        {"check", check},
        {"put", put},
        {"get", get},
        {"save", save, true},
        {"keep", keep, true},
        {"drop", drop, true},
        {"fetch", fetch, true},
        {"upload", upload, true},
        {"borrow", borrow, true},
        {"offer", offer, true},
        {"sweep", sweep, true},
    };
    uint8_t key[BUCKET_KEY_SIZE] = {0};
    text_copy((char *)key, sizeof(key), getenv("BUCKET_KEY"));
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        if (text_equal(words[0], calls[i].name))
            return bucket_open(getenv("AIRLOCK_BLOBS"), key, &bucket, err) &&
                   (!calls[i].joins || join(err)) && calls[i].run(words + 1, err);
    return fail(err, ERR_INVALID, "no such call");
}

int main(int count, char **words)
{
    sigset_t interrupt;
    sigemptyset(&interrupt);
    sigaddset(&interrupt, SIGINT);
    sigprocmask(SIG_BLOCK, &interrupt, NULL);
    signal(SIGPIPE, SIG_IGN);
    until_interrupted = wait_until_canceled(signalfd(-1, &interrupt, SFD_CLOEXEC));
    struct error err = {0};
    bool done = count > 1 && count <= ARGUMENTS_MAX && run(words + 1, &err);
    if (!done)
        printf("%d %s\n", err.kind, err.text);
    library_close(library);
    store_close(control.store);
    bucket_close(bucket);
    return done ? 0 : 2;
}
