#include "cli/completion_names.h"

#include "base/text.h"
#include "cli/checkpoints.h"
#include "cli/quantity.h"
#include "cli/sandboxes.h"

#include <signal.h>
#include <sys/time.h>

enum {
    DEFAULT_WAIT_MS = 1000,
    WORD_SIZE = 512,
    MAX_OFFERS = 2000,
};

/* Not one that breaks a line or steers a terminal, nor one that would be read as an option. */
static bool is_usable(const char *word)
{
    char printable[WORD_SIZE];
    text_printable(printable, sizeof(printable), word, strlen(word));
    return *word && !strchr("-~", *word) && text_equal(printable, word);
}

static void add(struct offers *offers, const char *word, const char *about)
{
    if (!is_usable(word) || offers->text.count == MAX_OFFERS ||
        (offers->as_copy_side && strpbrk(word, "/:")))
        return;
    autofree char *whole = must_format("%s%s", word, offers->as_copy_side ? ":" : "");
    offers_add(offers, whole, is_usable(about) ? about : "");
}

/* An id stands in for a name that is missing, and is also found by its start. */
static void add_items(struct offers *offers, const json_t *items, const char *name_key)
{
    const char *typed = offers->typed + offers->value_at;
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);
        const char *name = reply_text(item, name_key), *state = reply_text(item, "state");
        if (is_usable(name) && text_starts(name, typed))
            add(offers, name, state);
        else if (text_starts(short_id(item), typed))
            add(offers, short_id(item), state);
        else if (strchr(typed, '_'))
            add(offers, reply_text(item, "id"), state);
    }
}

static void add_templates(struct offers *offers, const json_t *templates)
{
    const bool with_tags = strpbrk(offers->typed + offers->value_at, ":@") != NULL;
    for (size_t i = 0; i < json_array_size(templates); i++) {
        const json_t *variants = json_object_get(json_array_get(templates, i), "variants");
        for (size_t j = 0; j < json_array_size(variants); j++) {
            autofree char *word = must_strdup(reply_text(json_array_get(variants, j), "reference"));
            char *tag = strchr(word, ':');
            if (!with_tags && tag && text_equal(tag, ":latest"))
                *tag = '\0';
            if (with_tags || !strchr(word, '@'))
                add(offers, word, "");
        }
    }
}

static void give_up(int number)
{
    (void)number;
    _exit(0);
}

/* One timer bounds it all: a server that is starting, a name lookup, TLS, and a long list. */
static bool limit_time(void)
{
    const char *chosen = getenv("AIRLOCK_COMPLETION_WAIT");
    uint64_t ms = 0;
    if (!chosen || !quantity_milliseconds(chosen, &ms))
        ms = DEFAULT_WAIT_MS;
    const struct itimerval timer = {.it_value = {(time_t)(ms / 1000), (long)(ms % 1000 * 1000)}};
    signal(SIGALRM, give_up);
    return ms && setitimer(ITIMER_REAL, &timer, NULL) == 0;
}

/* The shell has not expanded the words yet. */
static char *expand_home(const char *path)
{
    const char *home = getenv("HOME");
    return home && text_starts(path, "~/") ? must_format("%s%s", home, path + 1)
                                           : must_strdup(path);
}

void completion_add_names(struct offers *offers)
{
    autoclient struct client client = {0};
    autofree char *state = offers->state ? expand_home(offers->state) : NULL;
    json_auto_t *items = json_array();
    struct error err = {0};
    if (!offers->wants || !limit_time() ||
        !endpoint_find(state, IF_ABSENT_FAIL, &client.endpoint, &err))
        return;
    if (offers->wants == WANTS_SANDBOXES && sandboxes_list(&client, NULL, NULL, items, &err))
        add_items(offers, items, "name");
    if (offers->wants == WANTS_CHECKPOINTS &&
        checkpoints_list(&client, offers->sandbox, items, &err))
        add_items(offers, items, "label");
    if (offers->wants == WANTS_TEMPLATES &&
        client_list(&client, "/v1/templates?limit=100", items, &err))
        add_templates(offers, items);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
}
