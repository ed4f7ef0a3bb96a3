/* The loop of the channel maps (see channel_kinds.h), for any layout and vector width. It gives
 * each step its constants. A run is the consecutive elements of one channel. The file that includes
 * this has defined `mapper` and the functions that take it. */
#ifndef QRT_CPU_KERNELS_VECTOR_ELEMENTWISE_CHANNEL_WALK_H
#define QRT_CPU_KERNELS_VECTOR_ELEMENTWISE_CHANNEL_WALK_H

#include "cpu_kernels/vector/elementwise/channel_kinds.h"

/* Short runs have their constants expanded for this many elements at a time. */
#define PATTERN 2048
/* Reordering the constants pays for channels last once they are used this many times. */
#define MIN_REPEATS 16

/* Runs are at least a step long, so a step meets at most two channels. */
INLINE void map_long_runs(mapper *m, const qrt_channel_args *a, size_t i, size_t end)
{
    const float *factors = a->factors;
    const char *terms = a->terms;
    const size_t run = a->run, channels = a->channels;
    size_t channel = i / run % channels, run_end = (i / run + 1) * run;
    while (i < end) {
        const wide factor = wide_broadcast(factors + channel),
                   term = wide_broadcast(terms + 4 * channel);
        constants c = {{factor, factor, factor, factor}, {term, term, term, term}};
        for (const size_t stop = min_size(run_end, end); i + STEP <= stop; i += STEP)
            map_at(m, i, &c);
        if (i < run_end && i < end) {
            const wide next_factor = wide_broadcast(factors + channel + 1);
            const wide next_term = wide_broadcast(terms + 4 * (channel + 1));
            UNROLL
            for (int v = 0; v < 4; v++) {
                c.factors[v] = split_at(m, v, (int)(run_end - i), factor, next_factor);
                c.terms[v] = split_at(m, v, (int)(run_end - i), term, next_term);
            }
            map_at(m, i, &c);
            i += STEP;
        }
        run_end += run;
        channel = channel + 1 == channels ? 0 : channel + 1;
    }
}

/* The constants, one per element, repeat after `period` and go on for a step beyond it. */
typedef struct pattern {
    const float *factors;
    const char *terms;
    size_t period, phase;
} pattern;

INLINE void map_pattern(mapper *m, pattern p, size_t i, size_t end)
{
    const size_t advance = p.period && p.period < STEP ? STEP % p.period : STEP;
    for (; i < end; i += STEP) {
        constants c;
        UNROLL
        for (size_t v = 0; v < 4; v++) {
            c.factors[v] = wide_load(p.factors + p.phase + WIDE_LANES * v);
            c.terms[v] = wide_load(p.terms + 4 * (p.phase + WIDE_LANES * v));
        }
        map_at(m, i, &c);
        p.phase += advance;
        p.phase -= p.phase >= p.period ? p.period : 0;
    }
}

/* Writes the constants of `count` elements from element `first`, and may overshoot by a step. */
static void expand_constants(const qrt_channel_args *a, size_t first, size_t count, float *factors,
                             float *terms)
{
    size_t channel = first / a->run % a->channels, length = a->run - first % a->run;
    for (size_t at = 0, advance = WIDE_LANES % a->channels; a->run == 1 && at < count;
         at += WIDE_LANES) {
        WIDE(storeu_ps)(factors + at, wide_load(a->factors + channel));
        WIDE(storeu_ps)(terms + at, wide_load((const char *)a->terms + 4 * channel));
        channel += advance;
        channel -= channel >= a->channels ? a->channels : 0;
    }
    for (size_t at = 0; a->run > 1 && at < count; at += length, length = a->run) {
        const wide factor = wide_broadcast(a->factors + channel);
        const wide term = wide_broadcast((const char *)a->terms + 4 * channel);
        for (size_t j = 0; j < length; j += WIDE_LANES) {
            WIDE(storeu_ps)(factors + at + j, factor);
            WIDE(storeu_ps)(terms + at + j, term);
        }
        channel = channel + 1 == a->channels ? 0 : channel + 1;
    }
}

/* The shortest period that is a whole number of steps. */
static size_t period_in_steps(const qrt_channel_args *a)
{
    const size_t period = a->run * a->channels;
    return period * (STEP / min_size(period & -period, STEP));
}

/* Expands as many constants as it can repeat, or else a piece at a time. */
INLINE void map_expanded(mapper *m, const qrt_channel_args *a, size_t i, size_t end)
{
    _Alignas(64) float factors[PATTERN + 2 * STEP], terms[PATTERN + 2 * STEP];
    const size_t period = period_in_steps(a);
    while (i < end) {
        const size_t count = min_size(min_size(period, PATTERN), end - i);
        const size_t stop = period > PATTERN ? i + count : end;
        expand_constants(a, i, count, factors, terms);
        reorder_constants(m, factors, count);
        reorder_constants(m, terms, count);
        map_pattern(m, (pattern){factors, (const char *)terms, count, 0}, i, stop);
        i = stop;
    }
}

/* Fewer elements than a step go through padded copies. */
INLINE void map_tail(mapper *m, const qrt_channel_args *a, size_t i, size_t count, float *y)
{
    float x[STEP] = {0}, factors[2 * STEP], terms[2 * STEP];
    qrt_channel_args near = *a;
    size_t first = i;
    if (a->run > STEP) { /* Shorten the runs, keeping the edge between them in place. */
        near.run = STEP;
        first = i / a->run * STEP + STEP - min_size(a->run - i % a->run, count);
    }
    expand_constants(&near, first, STEP, factors, terms);
    memcpy(x, m->x + i * in_size(m->kind, m->codes), count * in_size(m->kind, m->codes));
    m->x = (const char *)x;
    m->y = (char *)y;
    map_pattern(m, (pattern){factors, (const char *)terms, STEP, 0}, 0, STEP);
}

/* Returns whether a quantize has clipped. Where that is unused, it is not computed. */
INLINE bool map(const qrt_channel_args *a, map_kind kind, qrt_elem codes, size_t begin, size_t end)
{
    assert(begin <= end && a->channels > 0 && a->run > 0);
    float last[STEP]; /* Also takes what the pipeline stores before it has filled. */
    mapper m = start_mapper(a, kind, codes, (char *)last);
    if (!a->channels || !a->run)
        __builtin_unreachable();
    const size_t tail = (end - begin) % STEP;
    const size_t period = a->run == 1 ? period_in_steps(a) : 0;
    const bool repeats =
        period <= PATTERN && end - begin >= MIN_REPEATS * period && is_pipelined(&m);
    if (a->run > 1 || repeats) {
        m.interleaved = is_pipelined(&m);
        if (a->run >= STEP)
            map_long_runs(&m, a, begin, end - tail);
        else
            map_expanded(&m, a, begin, end - tail);
        flush_pipeline(&m, (char *)last);
        m.interleaved = false;
    } else {
        map_pattern(&m, (pattern){a->factors, a->terms, a->channels, begin % a->channels}, begin,
                    end - tail);
    }
    if (tail)
        map_tail(&m, a, end - tail, tail, last);
    flush_pipeline(&m, NULL);
    memcpy((char *)a->y + (end - tail) * out_size(kind, codes), last, tail * out_size(kind, codes));
    return kind == QUANTIZE && has_clipped(&m);
}

#endif
