#include "graph/quantize/reservoir.h"

#include "core/memory.h"

#include <math.h>
#include <string.h>

/* A hash, so that no position in a batch or a text is favoured. */
static uint8_t level_of_row(uint64_t index)
{
    uint64_t hash = (index + 1) * UINT64_C(0x9E3779B97F4A7C15);
    hash = (hash ^ hash >> 29) * UINT64_C(0xBF58476D1CE4E5B9);
    return (uint8_t)__builtin_clzll(hash | 1);
}

static uint8_t least_level(const qrt_reservoir *r)
{
    uint8_t level = 0;
    while ((r->seen + r->pending_seen) >> level > r->most_rows)
        level++;
    return level;
}

static qrt_status make_room(qrt_reservoir *r, size_t more)
{
    float *rows = qrt_malloc(r->count + more, r->columns * sizeof *rows);
    qrt_row_tag *tags = rows ? qrt_malloc(r->count + more, sizeof *tags) : NULL;
    if (!tags) {
        free(rows);
        return QRT_ERR_MEMORY;
    }
    if (r->count) {
        memcpy(rows, r->rows, r->count * r->columns * sizeof *rows);
        memcpy(tags, r->tags, r->count * sizeof *tags);
    }
    qrt_reservoir_clear(r);
    r->rows = rows;
    r->tags = tags;
    return QRT_OK;
}

static qrt_status take_rows(qrt_reservoir *r, const qrt_matrix *x, bool held_out)
{
    r->pending_seen = x->rows;
    r->pending_count = 0;
    const uint8_t least = least_level(r);
    size_t more = 0;
    for (size_t i = 0; i < x->rows; i++)
        more += level_of_row(r->seen + i) >= least;
    if (more)
        QRT_TRY(make_room(r, more));
    for (size_t i = 0; i < x->rows; i++) {
        const uint8_t level = level_of_row(r->seen + i);
        if (level < least)
            continue;
        const size_t at = r->count + r->pending_count;
        float *row = r->rows + at * r->columns;
        bool finite = true;
        qrt_matrix_read(x, i, r->columns, row);
        for (size_t c = 0; c < r->columns; c++)
            finite &= isfinite(row[c]) != 0;
        r->tags[at] = (qrt_row_tag){level, held_out};
        r->pending_count += finite;
    }
    return QRT_OK;
}

qrt_status qrt_reservoir_observe(qrt_stream *stream, qrt_reservoir *reservoir, const qrt_tensor *x,
                                 bool held_out)
{
    qrt_matrix matrix;
    qrt_status status = qrt_matrix_open(stream, x, reservoir->axis, &matrix);
    if (status == QRT_OK)
        status = take_rows(reservoir, &matrix, held_out);
    qrt_matrix_close(&matrix);
    return status;
}

void qrt_reservoir_settle(qrt_reservoir *reservoir, bool keep)
{
    qrt_reservoir *r = reservoir;
    if (keep && r->pending_seen) {
        const uint8_t least = least_level(r);
        const size_t total = r->count + r->pending_count;
        r->count = 0;
        for (size_t i = 0; i < total; i++)
            if (r->tags[i].level >= least) {
                memmove(r->rows + r->count * r->columns, r->rows + i * r->columns,
                        r->columns * sizeof(float));
                r->tags[r->count++] = r->tags[i];
            }
        r->seen += r->pending_seen;
    }
    r->pending_seen = r->pending_count = 0;
}

void qrt_reservoir_clear(qrt_reservoir *reservoir)
{
    free(reservoir->rows);
    free(reservoir->tags);
}
