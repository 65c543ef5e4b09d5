/* The input is a reply of the server, and a bucket's URL. Nothing is sent. */
#include "fuzz.h"

#include "base/text.h"
#include "store/s3/reply.h"
#include "store/s3/site.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    autoreply struct s3_reply reply = {0};
    IGNORE(s3_reply_parse((struct slice){data, size}, &reply));
    if (reply.upload_ids.count > S3_UPLOADS_MAX || !utf8_valid(text_slice(reply.message)))
        abort();

    autofree char *url = must_strndup((const char *)data, size);
    autosite struct s3_site site = {0};
    IGNORE(s3_site_read(url, &site, &(struct error){0}));
    if (site.host && (strpbrk(site.host, "\r\n /") || strpbrk(site.root, "\r\n ?")))
        abort();
    return 0;
}
