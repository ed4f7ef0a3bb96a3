#include "qbench/ladder.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define MIN_SIDE 7
/* A call that moves this much is far past any crossover. */
#define ENOUGH_BYTES ((size_t)128 << 20)

bool typical_shape(const command *c, const case_generator *generator, size_t nth, case_shape *out)
{
    size_t count = 0, alike = 0;
    case_shape *shapes = chosen_shapes(&c->shape, generator, &count);
    uint64_t seen = 0;
    int64_t dtype = 0;
    for (size_t i = 0; i < count; i++) {
        const uint64_t bit = (uint64_t)1 << shapes[i].dtype;
        if (!(seen & bit) && nth-- == 0)
            dtype = shapes[i].dtype;
        seen |= bit;
        if (shapes[i].dtype == dtype)
            shapes[alike++] = shapes[i];
    }
    if (alike)
        *out = shapes[(alike - 1) / 2];
    free(shapes);
    return alike;
}

static int64_t *batch_of(case_shape *shape)
{
    return shape->batch ? &shape->batch : shape->extents.rank ? shape->extents.sizes : &shape->rows;
}

static void make_case(ladder *l)
{
    benchmark *b = &l->b;
    /* A large table takes long to make, so the next rungs keep it. */
    if (b->c.feature_count == 1 && !l->shape.table)
        l->shape.table = qrt_table_retain(b->c.features[0].table);
    case_release(&b->c);
    benchmark_prepare(b);
}

static void begin(ladder *l, const command *c, qrt_context *context,
                  const case_generator *generator, const case_shape *shape)
{
    *l = (ladder){.b = {.command = c,
                        .context = context,
                        .generator = generator,
                        .shape = &l->shape,
                        .rng = {(uint64_t)c->seed},
                        .checker = "cpu"},
                  .shape = *shape,
                  .given = *shape};
    if (shape->table)
        qrt_table_retain(shape->table);
}

void ladder_start_at(ladder *l, const command *c, qrt_context *context,
                     const case_generator *generator, const case_shape *shape)
{
    begin(l, c, context, generator, shape);
    make_case(l);
}

void ladder_start(ladder *l, const command *c, qrt_context *context,
                  const case_generator *generator, const case_shape *shape)
{
    begin(l, c, context, generator, shape);
    const size_t batch_at = (size_t)((char *)batch_of(&l->shape) - (char *)&l->shape);
    l->stops_at_given = *(const int64_t *)((const char *)&c->shape.values + batch_at) != 0;
    *batch_of(&l->shape) = 1;
    int64_t *sizes = l->shape.extents.sizes;
    for (int axis = 2; l->shape.extents.rank == 4 && axis < 4; axis++)
        while (sizes[axis] / 2 >= MIN_SIDE)
            sizes[axis] /= 2;
    make_case(l);
}

static bool double_shape(ladder *l)
{
    int64_t *sizes = l->shape.extents.sizes, *batch = batch_of(&l->shape);
    const int64_t *given = l->given.extents.sizes;
    if (l->shape.extents.rank == 4 && (sizes[2] < given[2] || sizes[3] < given[3])) {
        const int axis = sizes[2] * given[3] <= sizes[3] * given[2] ? 2 : 3;
        sizes[axis] = least_of(2 * sizes[axis], given[axis]);
        return true;
    }
    const int64_t most = l->stops_at_given ? *batch_of(&l->given) : INT32_MAX;
    const bool grows = *batch < most;
    *batch = least_of(2 * *batch, most);
    return grows;
}

bool ladder_climb(ladder *l, int doublings)
{
    if ((!l->stops_at_given && l->b.bytes >= ENOUGH_BYTES) || !double_shape(l))
        return false;
    while (--doublings > 0)
        double_shape(l);
    make_case(l);
    return true;
}

list_text ladder_size_text(const ladder *l)
{
    const case_shape *shape = &l->shape;
    list_text out = {""};
    if (shape->batch || !shape->extents.rank)
        (void)snprintf(out.text, sizeof out.text, "%s %" PRId64, shape->batch ? "batch" : "rows",
                       shape->batch ? shape->batch : shape->rows);
    for (int axis = 0, used = 0; !shape->batch && axis < shape->extents.rank; axis++)
        used += snprintf(out.text + used, sizeof out.text - (size_t)used, "%s%" PRId64,
                         axis ? "x" : "", shape->extents.sizes[axis]);
    return out;
}

void ladder_release(ladder *l)
{
    case_release(&l->b.c);
    qrt_table_release(l->shape.table);
}
