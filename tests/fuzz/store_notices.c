/* Whatever is heard can be sent on, and is then heard alike. */
#include "fuzz.h"

#include "base/text.h"
#include "store/notices.h"

static void keep(void *notices, enum topic topic, const char *subject)
{
    if (topic >= TOPIC_COUNT || strlen(subject) > NOTICE_SUBJECT_MAX)
        abort();
    notices_add(notices, topic, subject);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    autofree char *payload = must_strndup((const char *)data, size);
    autonotices struct notices heard = {0};
    autonotices struct notices again = {0};
    autonames struct names payloads = {0};
    notices_read(payload, keep, &heard);
    notices_write(&heard, &payloads);
    for (size_t i = 0; i < payloads.count; i++) {
        if (strlen(payloads.name[i]) > NOTICE_PAYLOAD_MAX)
            abort();
        notices_read(payloads.name[i], keep, &again);
    }
    if (heard.lines && !json_equal(heard.lines, again.lines))
        abort();
    return 0;
}
