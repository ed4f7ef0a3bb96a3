#include "io/errors.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

/* A longer subject would crowd out the reason. The end of a path says the most. */
enum { MAX_SUBJECT_BYTES = 300 };

void qrt_prefix_error(qrt_status status, const char *subject)
{
    if (status == QRT_OK)
        return;
    const size_t length = strlen(subject);
    const size_t cut = length > MAX_SUBJECT_BYTES ? length - MAX_SUBJECT_BYTES : 0;
    char message[QRT_MESSAGE_BYTES];
    (void)snprintf(message, sizeof message, "%s%s: %s", cut ? "..." : "", subject + cut,
                   qrt_last_error());
    for (unsigned char *c = (unsigned char *)message; *c; c++)
        if (*c < ' ' || *c == 0x7f)
            *c = '?';
        else if (*c == 0xc2 && c[1] >= 0x80 && c[1] < 0xa0) /* U+0080 to U+009F */
            c[0] = c[1] = '?';
    qrt_set_error("%s", message);
}

void qrt_set_system_error(const char *action)
{
    qrt_set_error("cannot %s: %s", action, strerror(errno));
}
