#include "qbench/samples.h"

#include "common/cli.h"

#include <stdlib.h>

samples samples_start(int64_t repeats, double seconds)
{
    samples s = {.least = repeats ? repeats : 5, .most = repeats ? repeats : MAX_SAMPLES};
    s.seconds = cli_calloc((size_t)s.most, sizeof *s.seconds);
    s.deadline = cli_seconds() + seconds;
    return s;
}

bool samples_wanted(const samples *s)
{
    return s->count < s->least || (s->count < s->most && cli_seconds() < s->deadline);
}

void samples_add(samples *s, double seconds)
{
    s->seconds[s->count++] = seconds;
}

static int ascending(const void *left, const void *right)
{
    const double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

double samples_percentile(samples *s, int percent)
{
    qsort(s->seconds, (size_t)s->count, sizeof *s->seconds, ascending);
    return s->seconds[(s->count * percent + 99) / 100 - 1];
}

double samples_finish(samples *s)
{
    const double median = samples_percentile(s, 50);
    free(s->seconds);
    return median;
}
