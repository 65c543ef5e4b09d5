/* The input is a user, /etc/passwd and /etc/group, with a form feed between them. */
#include "fuzz.h"

#include "guest/accounts.h"
#include "guest/split.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice rest = {data, size};
    autofree char *user = slice_text(slice_cut(&rest, '\f'));
    struct slice passwd = slice_cut(&rest, '\f');
    autoaccount struct account account = {0};
    struct error err;
    if (account_find(user, passwd, rest, &account, &err) &&
        (account.uid == (uid_t)-1 || account.gid == (gid_t)-1 || account.home[0] != '/' ||
         account.groups[0] != account.gid))
        abort();
    return 0;
}
