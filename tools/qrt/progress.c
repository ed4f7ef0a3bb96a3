#include "progress.h"

#include "common/cli.h"

#include <unistd.h>

progress progress_start(const char *activity, uint64_t total_bytes)
{
    const double now = cli_seconds();
    return (progress){activity, 0, total_bytes, now, now, isatty(STDERR_FILENO)};
}

void progress_advance(progress *p, uint64_t bytes)
{
    p->done_bytes += bytes;
    const bool finished = p->done_bytes == p->total_bytes;
    const double now = cli_seconds();
    if (!finished && now - p->shown_seconds < (p->terminal ? 0.1 : 10))
        return;
    p->shown_seconds = now;
    /* The cursor returns to the line's start, so that an error message covers it. */
    (void)fprintf(stderr, "qrt: %s: %d%% of %s, %.1f s%s%c", p->activity,
                  (int)(100 * ((double)p->done_bytes / (double)p->total_bytes)),
                  cli_format_bytes(p->total_bytes).text, now - p->start_seconds,
                  p->terminal ? "\033[K" : "", p->terminal && !finished ? '\r' : '\n');
    (void)fflush(stderr);
}
