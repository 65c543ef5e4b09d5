/*
 * SQLite in WAL mode. A commit only appends to the log, and `sync` flushes that file through a
 * descriptor of its own. That is what synchronous=FULL would do, but without holding up other
 * transactions, and once for many commits.
 */
#include "base/file.h"
#include "base/text.h"
#include "store/sql.h"

#include <sqlite3.h>

#define VFS_NAME "airlock"

enum {
    BUSY_WAIT_MS = 5000,
    /* Four times the size at which SQLite checkpoints the log and starts it over. */
    LOG_RESERVED_SIZE = 16 * MIB,
};

struct sqlite {
    struct sql sql;
    sqlite3 *database;
    int log_fd;
    struct {
        const char *text;
        sqlite3_stmt *prepared;
    } statement[SQL_MAX_STATEMENTS];
    size_t statement_count;
};

static int keep_path(sqlite3_vfs *vfs, const char *path, int out_size, char *out)
{
    (void)vfs;
    return text_copy(out, (size_t)out_size, path) ? SQLITE_OK : SQLITE_CANTOPEN;
}

static void register_vfs(void)
{
    static sqlite3_vfs vfs;
    vfs = *sqlite3_vfs_find("unix");
    vfs.zName = VFS_NAME;
    vfs.xFullPathname = keep_path;
    sqlite3_vfs_register(&vfs, false);
}

static bool fail_sqlite(const struct sqlite *self, struct error *err)
{
    bool full = sqlite3_errcode(self->database) == SQLITE_FULL;
    return fail(err, full ? ERR_CAPACITY : ERR_SYSTEM, "database: %s",
                sqlite3_errmsg(self->database));
}

static bool prepare(struct sqlite *self, const char *text, sqlite3_stmt **out, struct error *err)
{
    for (size_t i = 0; i < self->statement_count; i++)
        if (self->statement[i].text == text) {
            *out = self->statement[i].prepared;
            return true;
        }
    if (self->statement_count == SQL_MAX_STATEMENTS)
        abort();
    if (sqlite3_prepare_v3(self->database, text, -1, SQLITE_PREPARE_PERSISTENT, out, NULL))
        return fail_sqlite(self, err);
    self->statement[self->statement_count].text = text;
    self->statement[self->statement_count++].prepared = *out;
    return true;
}

static int bind_values(sqlite3_stmt *statement, struct sql_values values)
{
    int status = SQLITE_OK;
    for (int i = 1; status == SQLITE_OK && i <= sqlite3_bind_parameter_count(statement); i++) {
        /* To SQLite "$2" is a name, and its index is the order of first appearance. */
        uint64_t number = 0;
        if (!text_to_number(sqlite3_bind_parameter_name(statement, i) + 1, values.count, &number) ||
            number == 0 || !values.value)
            abort();
        struct sql_value value = values.value[number - 1];
        status = value.text ? sqlite3_bind_text(statement, i, value.text, -1, SQLITE_STATIC)
                            : sqlite3_bind_int64(statement, i, value.number);
    }
    return status;
}

static bool visit_row(sqlite3_stmt *statement, sql_visitor *visit, void *context)
{
    struct sql_value row[SQL_MAX_COLUMNS] = {0};
    int count = MIN_OF(sqlite3_column_count(statement), SQL_MAX_COLUMNS);
    for (int i = 0; i < count; i++)
        if (sqlite3_column_type(statement, i) == SQLITE_INTEGER)
            row[i].number = sqlite3_column_int64(statement, i);
        else
            row[i].text = (const char *)sqlite3_column_text(statement, i);
    return visit(context, (struct sql_values){row, (size_t)count});
}

static bool run(struct sql *sql, const char *text, struct sql_values values, sql_visitor *visit,
                void *context, struct error *err)
{
    struct sqlite *self = (struct sqlite *)sql;
    sqlite3_stmt *statement = NULL;
    if (!prepare(self, text, &statement, err))
        return false;
    int status = bind_values(statement, values);
    if (status == SQLITE_OK)
        do
            status = sqlite3_step(statement);
        while (status == SQLITE_ROW && (!visit || visit_row(statement, visit, context)));
    bool ok = status == SQLITE_ROW || status == SQLITE_DONE || fail_sqlite(self, err);
    sqlite3_reset(statement);
    sqlite3_clear_bindings(statement);
    return ok;
}

static bool begin(struct sql *sql, bool writing, struct error *err)
{
    return run(sql, writing ? "BEGIN IMMEDIATE" : "BEGIN", SQL_NO_VALUES, NULL, NULL, err);
}

static bool run_script(struct sql *sql, const char *script, struct error *err)
{
    struct sqlite *self = (struct sqlite *)sql;
    return sqlite3_exec(self->database, script, NULL, NULL, NULL) == SQLITE_OK ||
           fail_sqlite(self, err);
}

static bool sync_log(struct sql *sql, struct error *err)
{
    return fdatasync(((struct sqlite *)sql)->log_fd) == 0 || fail_errno(err, "flush the database");
}

static void close_database(struct sql *sql)
{
    struct sqlite *self = (struct sqlite *)sql;
    for (size_t i = 0; i < self->statement_count; i++)
        sqlite3_finalize(self->statement[i].prepared);
    sqlite3_close(self->database);
    fd_drop(&self->log_fd);
    free(self);
}

static bool set_up(struct sqlite *self, const char *path, struct error *err)
{
    /* The read makes the log, which then stays for as long as the connection does. */
    static const char settings[] = "PRAGMA journal_mode = WAL;"
                                   "PRAGMA synchronous = NORMAL;"
                                   "PRAGMA temp_store = MEMORY;"
                                   "PRAGMA secure_delete = FAST;"
                                   "PRAGMA cache_size = -16384;"
                                   "SELECT count(*) FROM sqlite_schema;";
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    if (sqlite3_open_v2(path, &self->database, flags, VFS_NAME) != SQLITE_OK)
        return fail_sqlite(self, err);
    sqlite3_busy_timeout(self->database, BUSY_WAIT_MS);
    autofree char *log_path = must_format("%s-wal", path);
    if (!run_script(&self->sql, settings, err) ||
        !file_open(AT_FDCWD, log_path, O_RDWR, &self->log_fd, err))
        return false;
    /* On a full disk, the delete that would make room must still be recorded. */
    IGNORE(fallocate(self->log_fd, FALLOC_FL_KEEP_SIZE, 0, LOG_RESERVED_SIZE));
    return true;
}

bool sqlite_open(const char *path, struct sql **out, struct error *err)
{
    static const struct sql_operations operations = {
        .begin = begin,
        .run = run,
        .run_script = run_script,
        .sync = sync_log,
        .close = close_database,
    };
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_vfs);

    struct sqlite *self = must_alloc(sizeof(*self));
    self->sql.op = &operations;
    self->log_fd = -1;
    if (!set_up(self, path, err)) {
        close_database(&self->sql);
        return false;
    }
    *out = &self->sql;
    return true;
}
