#include "cli/serve_state.h"

#include "base/file.h"
#include "base/io.h"
#include "cli/cli.h"
#include "node/jail/privilege.h"
#include "node/layout.h"

#include <pwd.h>
#include <sys/socket.h>
#include <sys/stat.h>

#define SERVER_USER "airlock"

/* `data` is a common name, and all that is in it would be taken over, or purged. */
static bool refuse_foreign_data(int folder, struct error *err)
{
    autoclose int data = openat(folder, STATE_DATA_FOLDER, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    autonames struct names entries = {0};
    if (data < 0 || file_exists(folder, STATE_JAILS_FOLDER))
        return true;
    return folder_list(data, &entries, err) &&
           (!entries.count || names_have(&entries, STATE_DATABASE_FILE) ||
            fail(err, ERR_PRECONDITION,
                 "its folder " STATE_DATA_FOLDER
                 " holds files that are not Airlock's: choose an empty "
                 "or a new state folder"));
}

uid_t state_default_operator(void)
{
    const char *text = getenv("SUDO_UID");
    uint64_t uid = 0;
    if (geteuid() != 0)
        return geteuid();
    return text && text_to_number(text, UINT32_MAX - 1, &uid) ? (uid_t)uid : 0;
}

/* Whoever can write the folder can put a socket or a database of their own there. */
static bool keep_others_out(struct state *state, struct error *err)
{
    const int folder = state->folder;
    struct stat status;
    if (fstat(folder, &status) < 0)
        return fail_errno(err, "examine");
    if (status.st_uid != 0 && status.st_uid != state->operator_uid)
        return fail(err, ERR_DENIED, "it belongs to user %u: give it to root, or choose another",
                    status.st_uid);
    if (status.st_mode & S_ISVTX)
        return fail(err, ERR_DENIED, "it is shared by all users: choose a folder inside it");
    return !(status.st_mode & 022) || fchmod(folder, status.st_mode & 0755) == 0 ||
           fail_errno(err, "others can write to it, so choose a folder inside it");
}

static bool set_lock(const char *path, const struct state *state, short type, struct error *err)
{
    struct flock whole = {.l_type = type};
    if (fcntl(state->lock, F_SETLK, &whole) == 0)
        return true;
    if (errno != EAGAIN && errno != EACCES)
        return fail_errno(err, "lock");
    return fail(err, ERR_CONFLICT,
                "another server is using it; `airlock serve --stop --state %s` stops that one",
                path);
}

static bool take_lock(const char *path, struct state *state, struct error *err)
{
    return file_open(state->folder, STATE_LOCK_FILE, O_RDWR | O_CREAT | O_NOFOLLOW, &state->lock,
                     err) &&
           set_lock(path, state, F_WRLCK, err);
}

static bool open_jails(struct state *state, struct error *err)
{
    struct stat status;
    if (!folder_open(state->folder, STATE_JAILS_FOLDER, 0700, &state->jails, err))
        return false;
    /* Whoever can write a record can have the launcher kill any process. */
    return (fstat(state->jails, &status) == 0 && status.st_uid == 0 && !(status.st_mode & 022)) ||
           fail(err, ERR_DENIED, "only root may own and write its folder " STATE_JAILS_FOLDER);
}

static void choose_user(struct state *state, bool by_name)
{
    const struct passwd *user = getpwnam(SERVER_USER);
    bool named = by_name && user && user->pw_uid && user->pw_gid;
    state->uid = named ? user->pw_uid : SERVER_DEFAULT_UID;
    state->gid = named ? user->pw_gid : SERVER_DEFAULT_UID;
}

static bool open_blobs(struct state *state, struct error *err)
{
    return folder_open(state->data, BLOBS_FOLDER, PRIVATE_FOLDER, &state->blobs, err) &&
           (fchown(state->blobs, state->uid, state->gid) == 0 || fail_errno(err, BLOBS_FOLDER));
}

/* A folder that was made before the host had the account keeps the number that it began with. */
static bool open_data(struct state *state, struct error *err)
{
    struct stat status;
    if (!folder_open(state->folder, STATE_DATA_FOLDER, PRIVATE_FOLDER, &state->data, err))
        return false;
    if (fstat(state->data, &status) < 0)
        return fail_errno(err, STATE_DATA_FOLDER);
    choose_user(state, status.st_uid != SERVER_DEFAULT_UID);
    autonames struct names entries = {0};
    if (!folder_list(state->data, &entries, err))
        return false;
    if (status.st_uid != state->uid && (status.st_uid != 0 || entries.count))
        return fail(err, ERR_DENIED,
                    "its folder " STATE_DATA_FOLDER
                    " belongs to user %u, not to the server's: if you trust "
                    "what it holds, `chown -R %u:%u` it",
                    status.st_uid, state->uid, state->gid);
    if (fchown(state->data, state->uid, state->gid) < 0 || fchmod(state->data, PRIVATE_FOLDER) < 0)
        return fail_errno(err, "give " STATE_DATA_FOLDER " to the server's user");
    return open_blobs(state, err);
}

static bool make_scratch(struct state *state, struct error *err)
{
    state->uid = geteuid();
    state->gid = getegid();
    if (state->uid == 0)
        choose_user(state, true);
    return file_remove_tree(state->folder, STATE_SCRATCH_FOLDER, err) &&
           folder_open(state->folder, STATE_SCRATCH_FOLDER, PRIVATE_FOLDER, &state->data, err) &&
           open_blobs(state, err) &&
           (fchown(state->data, state->uid, state->gid) == 0 ||
            fail_errno(err, STATE_SCRATCH_FOLDER));
}

/* By descriptor, since the folder's path may be longer than a socket's can be. */
static char *socket_path(int folder)
{
    return must_format("/proc/self/fd/%d/" CLI_LOCAL_SOCKET, folder);
}

static bool listen_for_owner(struct state *state, struct error *err)
{
    /* Anyone may connect; the server then asks the kernel who it is. */
    autofree char *path = socket_path(state->folder);
    mode_t mask = umask(0111);
    bool listening = unix_listen(path, SOCK_STREAM, &state->owner_socket, err);
    umask(mask);
    return listening;
}

bool state_open(const char *path, struct state *state, struct error *err)
{
    return (folder_make_all(path, 0755, err) &&
            file_open(AT_FDCWD, path, O_RDONLY | O_DIRECTORY, &state->folder, err) &&
            refuse_foreign_data(state->folder, err) && keep_others_out(state, err) &&
            take_lock(path, state, err) && listen_for_owner(state, err) && open_jails(state, err) &&
            open_data(state, err)) ||
           fail_wrap(err, "the state folder %s", path);
}

bool state_open_scratch(const char *path, struct state *state, struct error *err)
{
    if (folder_make_all(path, 0755, err) &&
        file_open(AT_FDCWD, path, O_RDONLY | O_DIRECTORY, &state->folder, err) &&
        keep_others_out(state, err) && take_lock(path, state, err) &&
        listen_for_owner(state, err) && make_scratch(state, err))
        return true;
    if (err->sys == EACCES || err->sys == EROFS)
        return fail_wrap(err, "give --state a scratch folder that this user can write, not %s",
                         path);
    return fail_wrap(err, "the state folder %s", path);
}

bool state_remove_scratch(const char *path, struct error *err)
{
    autostate struct state state = STATE_CLOSED;
    return (file_open(AT_FDCWD, path, O_RDONLY | O_DIRECTORY, &state.folder, err) &&
            (!file_exists(state.folder, STATE_SCRATCH_FOLDER) ||
             (take_lock(path, &state, err) &&
              file_remove_tree(state.folder, STATE_SCRATCH_FOLDER, err)))) ||
           fail_wrap(err, "the state folder %s", path);
}

/* A copy of a state folder may have no lock. */
static bool share_lock(const char *path, struct state *state, struct error *err)
{
    if (!file_open(state->folder, STATE_LOCK_FILE, O_RDONLY | O_NOFOLLOW, &state->lock, err))
        return err->sys == ENOENT;
    return set_lock(path, state, F_RDLCK, err);
}

bool state_open_stopped(const char *path, struct state *state, struct error *err)
{
    struct stat status;
    if (!file_open(AT_FDCWD, path, O_RDONLY | O_DIRECTORY, &state->folder, err) ||
        !share_lock(path, state, err) ||
        !file_open(state->folder, STATE_DATA_FOLDER, O_RDONLY | O_DIRECTORY | O_NOFOLLOW,
                   &state->data, err) ||
        (fstat(state->data, &status) < 0 && !fail_errno(err, STATE_DATA_FOLDER)))
        return fail_wrap(err, "the state folder %s", path);
    state->uid = status.st_uid;
    state->gid = status.st_gid;
    return true;
}

void state_close(struct state *state)
{
    fd_drop(&state->owner_socket);
    fd_drop(&state->blobs);
    fd_drop(&state->data);
    fd_drop(&state->jails);
    fd_drop(&state->folder);
    fd_drop(&state->lock);
}

bool state_has(const char *path, const char *name)
{
    autofree char *whole = must_format("%s/%s", path, name);
    return file_exists(AT_FDCWD, whole);
}

bool state_find_server(const char *path, pid_t *pid, struct error *err)
{
    autofree char *lock_path = must_format("%s/" STATE_LOCK_FILE, path);
    autoclose int lock = -1;
    struct flock holder = {.l_type = F_WRLCK};
    *pid = 0;
    if (!file_open(AT_FDCWD, lock_path, O_RDONLY | O_NOFOLLOW, &lock, err))
        return err->sys == ENOENT;
    if (fcntl(lock, F_GETLK, &holder) < 0)
        return fail_errno(err, "%s", lock_path);
    *pid = holder.l_type == F_UNLCK ? 0 : holder.l_pid;
    return true;
}

bool state_connect(const char *path, int *out, struct error *err)
{
    autoclose int folder = -1;
    if (!file_open(AT_FDCWD, path, O_PATH | O_DIRECTORY, &folder, err))
        return false;
    autofree char *socket = socket_path(folder);
    return unix_connect(socket, SOCK_STREAM, out, err);
}

bool state_await_server(const char *path, struct wait wait, struct error *err)
{
    autoclose int connection = -1;
    char first = 0;
    return state_connect(path, &connection, err) && io_read_all(connection, &first, 1, wait, err);
}
