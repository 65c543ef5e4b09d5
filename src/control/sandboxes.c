/* Reading the records of sandboxes. */
#include "control/internal.h"

bool load_sandbox(struct control *control, const char *org_id, const char *id, struct sandbox *out,
                  struct error *err)
{
    autorollback struct transaction tx = {0};
    return store_begin(control->store, ACCESS_READ, &tx, err) &&
           store_get_sandbox(&tx, org_id, id, out, err);
}

/* A client may rely on a state that it has read, so the two reads below sync as well. */
bool control_get_sandbox(struct control *control, const struct caller *caller, const char *id,
                         struct sandbox *out, struct error *err)
{
    return load_sandbox(control, caller->org_id, id, out, err) && store_sync(control->store, err);
}

bool control_list_sandboxes(struct control *control, const struct caller *caller,
                            const struct sandbox_filter *filter, sandbox_visitor *visit,
                            void *context, struct error *err)
{
    autorollback struct transaction tx = {0};
    return store_begin(control->store, ACCESS_READ, &tx, err) &&
           store_list_sandboxes(&tx, caller->org_id, filter, visit, context, err) &&
           store_commit(&tx, err) && store_sync(control->store, err);
}
