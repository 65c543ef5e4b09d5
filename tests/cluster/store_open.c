/* Gives the database at a URL its schema. */
#include "store/store.h"

#include <stdio.h>

int main(int count, char **arguments)
{
    struct store *store = NULL;
    struct error err = {.text = "usage: cluster_store_open URL"};
    if (count != 2 || !store_open(arguments[1], &store, &err)) {
        puts(err.text);
        return 1;
    }
    store_close(store);
    return 0;
}
