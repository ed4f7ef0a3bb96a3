#include "cases/case.h"

#include "common/cli.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

void case_release(op_case *c)
{
    qrt_op_release(c->op);
    qrt_op_release(c->error_bound);
    qrt_table_release(c->scanned);
    for (size_t i = 0; i < c->input_count; i++)
        qrt_tensor_release(c->inputs[i]);
    for (size_t i = 0; i < c->feature_count; i++)
        qrt_table_release(c->features[i].table);
    free(c->features);
    *c = (op_case){0};
}

void case_describe(op_case *c, const char *format, ...)
{
    const size_t used = strlen(c->description);
    va_list values;
    va_start(values, format);
    (void)vsnprintf(c->description + used, sizeof c->description - used, format, values);
    va_end(values);
}

list_text format_list(const int64_t *values, int count)
{
    list_text list = {"["};
    size_t used = 1;
    for (int i = 0; i < count; i++)
        used += (size_t)snprintf(list.text + used, sizeof list.text - used, "%s%" PRId64,
                                 i ? ", " : "", values[i]);
    list.text[used] = ']';
    return list;
}

void case_describe_extents(op_case *c, const case_extents *extents)
{
    case_describe(c, "%s", format_list(extents->sizes, extents->rank).text);
}

void *case_add_tensor(op_case *c, size_t slot, const qrt_tensor_params *params)
{
    cli_check(qrt_tensor_create(params, &c->inputs[slot]));
    if (c->input_count <= slot)
        c->input_count = slot + 1;
    return qrt_tensor_describe(c->inputs[slot])->data;
}

void *case_add_input(op_case *c, size_t slot, qrt_dtype dtype, const case_extents *extents)
{
    return case_add_tensor(c, slot,
                           QRT_PARAMS(qrt_tensor_params, .dtype = dtype, .rank = extents->rank,
                                      .shape = extents->sizes));
}

void store_bits(void *data, int64_t position, size_t element_bytes, uint64_t bits)
{
    uint8_t *at = (uint8_t *)data + (size_t)position * element_bytes;
    for (size_t i = 0; i < element_bytes; i++)
        at[i] = (uint8_t)(bits >> 8 * i);
}

int64_t extents_count(const case_extents *extents)
{
    int64_t count = 1;
    for (int axis = 0; axis < extents->rank; axis++)
        if (__builtin_mul_overflow(count, extents->sizes[axis], &count))
            cli_fail("the shape has more than %" PRId64 " elements", INT64_MAX);
    return count;
}

int64_t draw_budget(case_source *source)
{
    if (source->small)
        return draw_size(&source->rng, 32, 2048);
    if (one_in(&source->rng, 8))
        return draw_size(&source->rng, 1 << 17, 1 << 21);
    return draw_size(&source->rng, 32, 1 << 17);
}

int64_t draw_dim(case_source *source)
{
    static const int64_t common[] = {8, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512};
    static const int64_t wide[] = {1024, 1536, 2048, 3072};
    case_rng *rng = &source->rng;
    if (source->small)
        return one_in(rng, 3) ? common[draw_int(rng, 0, 7)] : draw_size(rng, 1, 300);
    const int64_t kind = draw_int(rng, 0, 19);
    if (kind < 5)
        return draw_size(rng, 1, 64);
    if (kind < 11)
        return draw_int(rng, 1, 600);
    if (kind < 16)
        return DRAW_FROM(rng, common);
    const int64_t round = kind < 18 ? DRAW_FROM(rng, common) : DRAW_FROM(rng, wide);
    return round + (kind < 19 ? draw_int(rng, -1, 1) : draw_int(rng, 1, 300));
}

case_extents draw_extents(case_rng *rng, int rank, int64_t budget)
{
    case_extents extents = {.rank = rank};
    for (int axis = 0; axis < rank; axis++) {
        const bool last = axis == rank - 1;
        extents.sizes[axis] =
            last ? draw_int(rng, (budget + 1) / 2, budget) : draw_size(rng, 1, (budget + 1) / 2);
        budget /= extents.sizes[axis];
    }
    if (rank && one_in(rng, 25))
        extents.sizes[0] = 0;
    shuffle(rng, extents.sizes, rank);
    return extents;
}
