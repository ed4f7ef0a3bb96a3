#include "harness.h"

#include "common/cli.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

void *__real_mmap64(void *at, size_t bytes, int protection, int flags, int file, off_t offset);
void *__wrap_mmap64(void *at, size_t bytes, int protection, int flags, int file, off_t offset);

void *__wrap_mmap64(void *at, size_t bytes, int protection, int flags, int file, off_t offset)
{
    if (bytes < 2 << 20)
        return __real_mmap64(at, bytes, protection, flags, file, offset);
    errno = ENOMEM;
    return MAP_FAILED;
}

qrt_stream *fuzz_stream(unsigned which)
{
    static const char *const isas[] = {"scalar", "avx2", NULL}; /* The last is the fastest. */
    static qrt_stream *streams[COUNT_OF(isas)];
    which = which ? 1 + which % 2 : 0;
    if (!streams[which]) {
        qrt_context *context = NULL;
        cli_check(qrt_context_create(
            QRT_PARAMS(qrt_context_params, .threads = 1, .isa = isas[which]), &context));
        streams[which] = cli_open_stream(context, which ? "cpu" : "reference");
        qrt_context_release(context);
    }
    return streams[which];
}

void report_finding(const char *what, const char *why)
{
    (void)fprintf(stderr, "%s: %s\n", what, why);
    abort();
}

outcome outcome_of(qrt_status status, qrt_tensor *output)
{
    outcome result = {.status = status, .output = output};
    if (status != QRT_OK && !*qrt_last_error())
        report_finding(qrt_status_name(status), "there is no message");
    if (status != QRT_OK)
        differs(&result.message, "%s", qrt_last_error());
    return result;
}

void expect_same(const char *what, const outcome *got, const outcome *want)
{
    if (got->status == QRT_ERR_MEMORY || want->status == QRT_ERR_MEMORY)
        return;
    verdict why;
    if (got->status != want->status || strcmp(got->message.text, want->message.text) != 0)
        differs(&why, "\"%s\" against \"%s\"", got->message.text, want->message.text);
    else if (got->status != QRT_OK || same_tensor(fuzz_stream(0), got->output, want->output, &why))
        return;
    report_finding(what, why.text);
}
