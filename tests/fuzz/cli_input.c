#include "fuzz.h"

#include "cli/escape.h"
#include "cli/port_mapping.h"
#include "cli/quantity.h"
#include "cli/variables.h"

/* However typing is cut into reads, the guest gets the same. */
static void try_escape(struct slice typed)
{
    enum escape_state whole = 0, cut = 0;
    autobuf struct buf at_once = {0}, one_by_one = {0};
    bool found = escape_scan(&whole, typed, &at_once), found_again = false;
    for (size_t i = 0; i < typed.size && !found_again; i++)
        found_again = escape_scan(&cut, (struct slice){typed.data + i, 1}, &one_by_one);
    if (found != found_again || at_once.size != one_by_one.size || at_once.size > typed.size)
        abort();
}

/* No host would mean every address. */
static void try_mapping(const char *text)
{
    struct port_mapping mapping;
    struct error err = {0};
    if (port_mapping_parse(text, &mapping, &err) && (!mapping.remote || mapping.local[0] == ':'))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    json_auto_t *variables = json_object();
    struct error err = {0};
    if (!variables_parse((struct slice){data, size}, variables, &err) && !err.kind)
        abort();

    autofree char *text = must_strndup(size ? (const char *)data : "", size);
    try_escape((struct slice){data, size});
    try_mapping(text);
    uint64_t mebibytes = 0, milliseconds = 0;
    bool is_size = quantity_mebibytes(text, &mebibytes);
    bool is_duration = quantity_milliseconds(text, &milliseconds);
    if (is_size && is_duration && (mebibytes == 0) != (milliseconds == 0))
        abort();
    return 0;
}
