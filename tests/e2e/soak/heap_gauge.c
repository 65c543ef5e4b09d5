/*
 * Counts the live heap of a sanitized test build, whose RSS is mostly quarantine and shadow.
 * usage.py reads the counts from /proc/PID/mem, so a confined process need not be asked.
 */
#include <openssl/crypto.h>
#include <sanitizer/allocator_interface.h>
#include <sqlite3.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>

enum {
    SIZE_CLASSES = 4096
};

/* Two libraries are counted apart, since each rightly grows up to a bound of its own. */
enum owner {
    OWNER_REST,
    OWNER_SQLITE,
    OWNER_OPENSSL,
    OWNER_COUNT
};

/* As in usage.py. */
struct heap_gauge {
    _Atomic int64_t bytes[OWNER_COUNT];
    _Atomic int64_t blocks[SIZE_CLASSES]; /* of OWNER_REST, by size; the last has all larger ones */
} heap_gauge;

static sqlite3_mem_methods sqlite_heap;
/* Volatile, as the compiler takes it that malloc reads no variable of ours. */
static _Thread_local volatile enum owner owner;

/* Relaxed, or each allocation would order the threads and hide their races. */
static void add(_Atomic int64_t *count, int64_t change)
{
    atomic_fetch_add_explicit(count, change, memory_order_relaxed);
}

static void count_block(const volatile void *block, int64_t sign)
{
    /* A bad free is the sanitizer's to report. */
    if (!__sanitizer_get_ownership(block))
        return;
    int64_t size = (int64_t)__sanitizer_get_allocated_size(block);
    add(&heap_gauge.bytes[owner], sign * size);
    if (owner == OWNER_REST)
        add(&heap_gauge.blocks[size < SIZE_CLASSES ? size : SIZE_CLASSES - 1], sign);
}

static void note_malloc(const volatile void *block, size_t size)
{
    (void)size;
    count_block(block, 1);
}

static void note_free(const volatile void *block)
{
    count_block(block, -1);
}

static void *sqlite_malloc(int size)
{
    owner = OWNER_SQLITE;
    void *block = sqlite_heap.xMalloc(size);
    owner = OWNER_REST;
    return block;
}

static void *sqlite_realloc(void *block, int size)
{
    owner = OWNER_SQLITE;
    block = sqlite_heap.xRealloc(block, size);
    owner = OWNER_REST;
    return block;
}

static void sqlite_free(void *block)
{
    owner = OWNER_SQLITE;
    sqlite_heap.xFree(block);
    owner = OWNER_REST;
}

static void *openssl_realloc(void *block, size_t size, const char *file, int line)
{
    (void)file, (void)line;
    owner = OWNER_OPENSSL;
    block = realloc(block, size);
    owner = OWNER_REST;
    return block;
}

static void *openssl_malloc(size_t size, const char *file, int line)
{
    return openssl_realloc(NULL, size, file, line);
}

static void openssl_free(void *block, const char *file, int line)
{
    (void)file, (void)line;
    owner = OWNER_OPENSSL;
    free(block);
    owner = OWNER_REST;
}

__attribute__((constructor)) static void start_counting(void)
{
    sqlite3_config(SQLITE_CONFIG_GETMALLOC, &sqlite_heap);
    sqlite3_mem_methods marked = sqlite_heap;
    marked.xMalloc = sqlite_malloc;
    marked.xRealloc = sqlite_realloc;
    marked.xFree = sqlite_free;
    sqlite3_config(SQLITE_CONFIG_MALLOC, &marked);
    CRYPTO_set_mem_functions(openssl_malloc, openssl_realloc, openssl_free);
    __sanitizer_install_malloc_and_free_hooks(note_malloc, note_free);
}
