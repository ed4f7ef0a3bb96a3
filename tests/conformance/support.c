#include "support.h"

#include <stdlib.h>
#include <string.h>

void need_opencl(void)
{
#ifdef QRT_HAVE_OPENCL
    qrt_stream *stream = NULL;
    const qrt_status status = qrt_stream_create(NULL, "opencl:0", &stream);
    qrt_stream_release(stream);
    if (status == QRT_OK)
        return;
    const char *required = getenv("QRT_REQUIRE_OPENCL");
    if (required && strcmp(required, "1") == 0)
        fail_msg("QRT_REQUIRE_OPENCL is 1, but %s", qrt_last_error());
#endif
    skip();
}

void assert_contains(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("\"%s\" is missing from:\n%s", part, text);
}
