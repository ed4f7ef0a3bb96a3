#include "cases/operands.h"

static void *add_indices(case_rng *rng, qrt_dtype dtype, int64_t count, int64_t length, op_case *c)
{
    void *indices = case_add_input(c, 1, dtype, &(case_extents){1, {count}});
    for (int64_t i = 0; i < count; i++)
        store_bits(indices, i, dtype_bytes(dtype), (uint64_t)draw_int(rng, 0, length - 1));
    case_describe(c, ", %lld indices", (long long)count);
    return indices;
}

static qrt_status random_case(case_source *source, qrt_dtype dtype, op_case *c)
{
    case_rng *rng = &source->rng;
    const int rank = (int)draw_int(rng, 1, 4), axis = (int)draw_int(rng, 0, rank - 1);
    operand x = {dtype, draw_extents(rng, rank, draw_operand_budget(source)), .awkward = true};
    x.qparams = draw_operand_qparams(rng, dtype, false);
    x.channels_last = one_in(rng, 3);
    add_operand(rng, &x, 0, c);
    const int64_t length = x.extents.sizes[axis], count = draw_int(rng, 0, 2 * length);
    const qrt_dtype index_dtype = one_in(rng, 2) ? QRT_INT32 : QRT_INT64;
    void *indices = add_indices(rng, index_dtype, count, length, c);
    c->bad_data = count && extents_count(&x.extents) && one_in(rng, 8);
    if (c->bad_data) {
        const int64_t bad[] = {-1, length, index_dtype == QRT_INT64 ? (int64_t)1 << 32 : INT32_MIN};
        const int64_t position = draw_int(rng, 0, count - 1);
        store_bits(indices, position, dtype_bytes(index_dtype), (uint64_t)DRAW_FROM(rng, bad));
    }
    return qrt_index_select_create(dtype, &x.qparams, one_in(rng, 2) ? axis : axis - rank, &c->op);
}

/* Half of the last axis, as in a DLRM's interaction. */
static qrt_status shaped_case(case_rng *rng, const case_shape *shape, op_case *c)
{
    const operand x = shaped_operand(rng, shape);
    const int64_t length = x.extents.sizes[x.extents.rank - 1];
    add_operand(rng, &x, 0, c);
    add_indices(rng, QRT_INT64, (length + 1) / 2, length, c);
    return qrt_index_select_create(x.dtype, &x.qparams, -1, &c->op);
}

const case_generator index_select_cases = {
    .op = "index_select",
    .random = random_case,
    .shaped = shaped_case,
    .options = "dtype shape ",
    .shapes = (const case_shape[]){{.dtype = QRT_FLOAT32, .extents = {2, {2048, 729}}}, {0}},
};
