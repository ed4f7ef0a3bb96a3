/* searchsorted and bucketize. The sequences are left unsorted: the search is defined step by step,
 * and random values take every turn of it. */
#include "cases/operands.h"

#include <string.h>

static qrt_status create(const char *name, size_t sorted_slot, case_rng *rng, const operand *sorted,
                         const operand *values, op_case *c)
{
    for (size_t slot = 0; slot < 2; slot++)
        add_operand(rng, slot == sorted_slot ? sorted : values, slot, c);
    /* Some values equal an item of the sequence, so that the side matters. */
    const qrt_tensor_info *from = qrt_tensor_describe(c->inputs[sorted_slot]),
                          *to = qrt_tensor_describe(c->inputs[!sorted_slot]);
    const size_t size = dtype_bytes(from->dtype);
    for (int64_t i = 0; from->count && i < to->count; i += 3)
        memcpy((char *)to->data + (size_t)i * size,
               (char *)from->data + (size_t)draw_int(rng, 0, from->count - 1) * size, size);
    const qrt_attribute_value right = {"right", .number = one_in(rng, 2)};
    return qrt_op_create(QRT_PARAMS(qrt_op_params, .op = name, .inputs = c->inputs,
                                    .input_count = 2, .attributes = &right, .attribute_count = 1),
                         &c->op);
}

static qrt_status random_case(const char *name, size_t sorted_slot, case_source *source,
                              qrt_dtype dtype, op_case *c)
{
    case_rng *rng = &source->rng;
    const int rank = (int)draw_int(rng, 0, 3);
    const int64_t budget = draw_operand_budget(source) / 4 + 1;
    const operand values = {dtype, draw_extents(rng, rank, budget), .awkward = true};
    operand sorted = values;
    if (!rank || one_in(rng, 2))
        sorted.extents.rank = 1;
    int64_t *length = &sorted.extents.sizes[sorted.extents.rank - 1];
    *length = 1;
    const int64_t most = budget / most_of(extents_count(&sorted.extents), 1) + 1;
    *length = one_in(rng, 2) ? draw_int(rng, 0, least_of(20, 4 * most)) : draw_size(rng, 1, most);
    return create(name, sorted_slot, rng, &sorted, &values, c);
}

/* Among a thousand boundaries. */
static qrt_status shaped_case(const char *name, size_t sorted_slot, case_rng *rng,
                              const case_shape *shape, op_case *c)
{
    const operand values = shaped_operand(rng, shape),
                  sorted = {values.dtype, .extents = {1, {1000}}};
    return create(name, sorted_slot, rng, &sorted, &values, c);
}

static const case_shape shapes[] = {{.dtype = QRT_FLOAT32, .extents = {2, {2048, 50}}}, {0}};

CASE_FAMILY_MEMBER(searchsorted, shapes, "searchsorted", 0);
CASE_FAMILY_MEMBER(bucketize, shapes, "bucketize", 1);
