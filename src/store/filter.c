/* The parts of a sandbox_filter that plain SQL cannot express, or that no index would serve. */
#include "base/text.h"
#include "store/query.h"

static bool has_label(json_t *metadata, const char *label)
{
    const char *key = NULL;
    json_t *value = NULL;
    /* A key may hold '=' too, so the label is not split. */
    json_object_foreach (metadata, key, value) {
        if (!text_starts(label, key) || label[strlen(key)] != '=')
            continue;
        autofree char *spelt = json_is_string(value) ? must_strdup(json_string_value(value))
                                                     : json_dumps(value, JSON_ENCODE_ANY);
        if (spelt && text_equal(spelt, label + strlen(key) + 1))
            return true;
    }
    return false;
}

/* "seed" fits every tag of it, and "seed:latest" also a sandbox that named no tag. */
static bool has_template(const char *reference, const char *wanted)
{
    if (text_starts(reference, wanted))
        return strchr(":@", reference[strlen(wanted)]) != NULL;
    return text_starts(wanted, reference) && text_equal(wanted + strlen(reference), ":latest");
}

bool filter_fits(const struct sandbox_filter *filter, const struct sandbox *sandbox)
{
    for (size_t i = 0; i < filter->labels.count; i++)
        if (!has_label(sandbox->metadata, filter->labels.name[i]))
            return false;
    return (!filter->states || filter->states & 1U << sandbox->state) &&
           (!filter->template || has_template(sandbox->template_reference, filter->template)) &&
           (!filter->parent_id || text_equal(sandbox->parent_id, filter->parent_id)) &&
           (!filter->without_doomed || sandbox->desired != SANDBOX_DELETED);
}

bool filter_narrows(const struct sandbox_filter *filter)
{
    return filter->labels.count || filter->states || filter->template || filter->parent_id ||
           filter->without_doomed;
}
