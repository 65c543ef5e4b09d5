#include "api/template_names.h"

#include "api/address.h"
#include "base/text.h"
#include "control/checkpoints.h"

struct search {
    const char *name;
    char id[ID_SIZE]; /* "" unless the name could be one */
    bool found;
};

static bool compare(void *context, const struct checkpoint *checkpoint)
{
    struct search *search = context;
    bool same_name = text_starts(checkpoint->name, search->name) &&
                     checkpoint->name[strlen(search->name)] == ':';
    search->found = checkpoint->state == CHECKPOINT_READY &&
                    (same_name || text_equal(checkpoint->id, search->id));
    return !search->found;
}

bool check_template_name_free(struct control *control, const struct caller *caller,
                              const char *name, struct problem *problem)
{
    if (id_valid(name, CHECKPOINT_ID_PREFIX))
        return reject(problem, STATUS_BAD_REQUEST,
                      "a template's name must not look like a snapshot's id");
    struct search search = {name};
    const struct checkpoint_filter all = {.limit = INT64_MAX};
    id_expand(name, CHECKPOINT_ID_PREFIX, search.id);
    return control_list_checkpoints(control, caller, &all, compare, &search, &problem->why.error) &&
           (!search.found || fail(&problem->why.error, ERR_CONFLICT,
                                  "%s is a snapshot: delete it, or choose another name", name));
}
