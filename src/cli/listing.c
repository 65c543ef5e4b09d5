#include "cli/listing.h"

#include "cli/client.h"
#include "cli/output.h"

#include <string.h>
#include <time.h>

static void print_table(const struct listing *listing, const json_t *items)
{
    autonames struct names cells = {0};
    autofree char *headings = must_strdup(listing->headings);
    for (char *rest = headings; rest;)
        names_add(&cells, strsep(&rest, ","));
    size_t columns = cells.count;
    for (size_t i = 0; i < json_array_size(items); i++) {
        json_auto_t *row = listing->make_row(json_array_get(items, i));
        for (size_t column = 0; column < columns; column++) {
            const char *text = json_string_value(json_array_get(row, column));
            names_add(&cells, text && *text ? text : "-");
        }
    }
    output_table(&cells, columns);
}

void listing_print(const struct listing *listing, const struct listing_options *options,
                   const json_t *items)
{
    if (options->quiet)
        for (size_t i = 0; i < json_array_size(items); i++)
            output_line(reply_text(json_array_get(items, i), listing->id_key));
    else if (options->json)
        output_json(items);
    else
        print_table(listing, items);
}

json_t *cell_age(const json_t *object, const char *key)
{
    static const struct {
        long seconds;
        const char *name;
    } units[] = {{86400, "day"}, {3600, "hour"}, {60, "minute"}, {1, "second"}};
    struct tm parts = {0};
    if (!strptime(reply_text(object, key), "%Y-%m-%dT%T", &parts))
        return json_string("");
    long age = time(NULL) - timegm(&parts);
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        long count = age / units[i].seconds;
        if (count > 0)
            return json_sprintf("%ld %s%s ago", count, units[i].name, count == 1 ? "" : "s");
    }
    return json_string("just now");
}

json_t *cell_amount(const json_t *object, const char *key, const char *unit)
{
    const json_t *amount = json_object_get(object, key);
    return json_is_integer(amount)
               ? json_sprintf("%" JSON_INTEGER_FORMAT "%s", json_integer_value(amount), unit)
               : json_string("");
}

json_t *cell_bytes(const json_t *object, const char *key)
{
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB"};
    double amount = json_number_value(json_object_get(object, key)) / KIB;
    if (amount < 1)
        return cell_amount(object, key, "B");
    size_t unit = 0;
    for (; amount >= KIB && unit + 1 < COUNT_OF(units); unit++)
        amount /= KIB;
    return json_sprintf("%.*f%s", amount < 10, amount, units[unit]);
}
