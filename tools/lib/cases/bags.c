#include "cases/bags.h"

#include "common/cli.h"

/* Sums change their course every 32 rows and every 1,024. */
static int64_t draw_seam(case_source *source, bool long_one)
{
    static const int64_t short_seams[] = {32, 32, 64, 96};
    static const int64_t long_seams[] = {1024, 1024, 1056, 2048, 3072};
    case_rng *rng = &source->rng;
    if (long_one && !source->small && one_in(rng, 3))
        return draw_int(rng, 1025, 8000);
    const int64_t seam = !long_one       ? DRAW_FROM(rng, short_seams)
                         : source->small ? 1024
                                         : DRAW_FROM(rng, long_seams);
    return seam + draw_int(rng, -2, 2);
}

typedef enum batch_kind {
    NO_BAGS,
    ALL_EMPTY,
    SINGLES,
    NEARLY_SINGLES, /* As many indices as bags, and yet not one in each. */
    EQUAL,
    RAGGED,
    SPARSE,
    SHORT_SEAMS,
    LONG_SEAMS,
    FEW_LONG /* Among many short ones. */
} batch_kind;

static int64_t draw_length(case_source *source, batch_kind kind, int64_t typical)
{
    case_rng *rng = &source->rng;
    switch (kind) {
    case RAGGED:
    case FEW_LONG:
        return draw_int(rng, 0, 2 * typical);
    case SPARSE:
        return one_in(rng, 4) ? draw_int(rng, 1, 8 * typical) : 0;
    case SHORT_SEAMS:
    case LONG_SEAMS:
        return draw_seam(source, kind == LONG_SEAMS);
    default:
        return typical;
    }
}

static int64_t typical_length(case_source *source, batch_kind kind, int64_t index_budget)
{
    switch (kind) {
    case ALL_EMPTY:
        return 0;
    case SINGLES:
    case NEARLY_SINGLES:
        return 1;
    case SHORT_SEAMS:
        return 50;
    case LONG_SEAMS:
        return 1500;
    default:
        if (kind == EQUAL && one_in(&source->rng, 4))
            return draw_seam(source, index_budget > 1024);
        return draw_size(&source->rng, 1, least_of(index_budget, 200));
    }
}

bag_lengths draw_bags(case_source *source, int64_t tables, int64_t index_budget)
{
    static const batch_kind rare[] = {NO_BAGS, ALL_EMPTY};
    static const batch_kind kinds[] = {SINGLES,     NEARLY_SINGLES, EQUAL,   EQUAL,
                                       RAGGED,      RAGGED,         RAGGED,  SPARSE,
                                       SHORT_SEAMS, LONG_SEAMS,     FEW_LONG};
    case_rng *rng = &source->rng;
    batch_kind kind = one_in(rng, 20) ? DRAW_FROM(rng, rare) : DRAW_FROM(rng, kinds);
    if (kind == LONG_SEAMS && tables > 4)
        kind = FEW_LONG;
    if (kind >= LONG_SEAMS && source->small && index_budget < 64)
        kind = RAGGED;
    const int64_t typical = typical_length(source, kind, index_budget);
    const int64_t room = index_budget / tables / most_of(typical, 1);
    const int64_t batch = kind == NO_BAGS ? 0 : room + draw_int(rng, 1, source->small ? 1 : 3);

    bag_lengths bags = {.count = tables * batch};
    bags.lengths = cli_calloc((size_t)bags.count, sizeof *bags.lengths);
    for (int64_t i = 0; i < bags.count; i++)
        bags.lengths[i] = draw_length(source, kind, typical);
    if (kind == NEARLY_SINGLES) {
        bags.lengths[draw_int(rng, 0, bags.count - 1)]--;
        bags.lengths[draw_int(rng, 0, bags.count - 1)]++;
    }
    for (int64_t left = kind == FEW_LONG ? draw_int(rng, 1, 2) : 0; left; left--) {
        const int64_t length = draw_seam(source, true);
        bags.lengths[draw_int(rng, 0, bags.count - 1)] = length;
    }
    for (int64_t i = 0; i < bags.count; i++) {
        bags.total += bags.lengths[i];
        bags.longest = most_of(bags.longest, bags.lengths[i]);
    }
    bags.all_equal = bags.total == bags.count * bags.longest;
    return bags;
}

void share_indices(const bag_lengths *bags, op_case *c)
{
    const int64_t batch = bags->count / (int64_t)c->feature_count;
    const int64_t *length = bags->lengths;
    int64_t position = 0;
    for (case_feature *f = c->features; f < c->features + c->feature_count; f++) {
        f->first_index = position;
        for (int64_t i = 0; i < batch; i++)
            position += *length++;
        f->index_count = position - f->first_index;
    }
}

void write_bounds(const bag_lengths *bags, qrt_bounds form, op_case *c)
{
    const qrt_tensor_info *bounds = qrt_tensor_describe(c->inputs[BAG_BOUNDS]);
    const size_t bytes = dtype_bytes(bounds->dtype);
    int64_t offset = 0;
    for (int64_t i = 0; i < bounds->count; i++) {
        const int64_t length = i < bags->count ? bags->lengths[i] : 0;
        store_bits(bounds->data, i, bytes,
                   (uint64_t)(form == QRT_BOUNDS_LENGTHS ? length : offset));
        offset += length;
    }
}

/* A value that is wrong at `position`, whatever the other bounds hold. */
static int64_t draw_bad_bound(case_rng *rng, const bag_lengths *bags, qrt_bounds form,
                              const op_case *c, int64_t position)
{
    const qrt_dtype dtype = qrt_tensor_describe(c->inputs[BAG_BOUNDS])->dtype;
    const int64_t index_count = qrt_tensor_describe(c->inputs[BAG_INDICES])->count;
    int64_t start = 0;
    for (int64_t i = 0; i < position; i++)
        start += bags->lengths[i];
    const bool lengths = form == QRT_BOUNDS_LENGTHS;
    const int64_t right = lengths ? bags->lengths[position] : start;
    if (one_in(rng, 2)) {
        if (lengths || !position)
            return right + (one_in(rng, 2) ? 1 : -1);
        return start - bags->lengths[position - 1] - 1;
    }
    const int64_t narrow[] = {-1, index_count + 1, INT32_MAX, INT32_MIN};
    const int64_t wide[] = {right + ((int64_t)1 << 32), INT64_MAX, INT64_MIN};
    return dtype == QRT_INT64 && one_in(rng, 2) ? DRAW_FROM(rng, wide) : DRAW_FROM(rng, narrow);
}

void spoil_bounds(case_rng *rng, const bag_lengths *bags, qrt_bounds form, op_case *c)
{
    const qrt_tensor_info *bounds = qrt_tensor_describe(c->inputs[BAG_BOUNDS]);
    /* Two wrong lengths could cancel. */
    for (int64_t left = form == QRT_BOUNDS_LENGTHS ? 1 : draw_int(rng, 1, 2); left; left--) {
        const int64_t anywhere = draw_int(rng, 0, bounds->count - 1);
        const int64_t positions[] = {0, bounds->count - 1, anywhere, anywhere};
        const int64_t position = DRAW_FROM(rng, positions);
        store_bits(bounds->data, position, dtype_bytes(bounds->dtype),
                   (uint64_t)draw_bad_bound(rng, bags, form, c, position));
    }
    c->bad_data = true;
}
