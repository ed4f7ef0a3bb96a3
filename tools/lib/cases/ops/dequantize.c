#include "cases/codes.h"

static qrt_status finish(case_rng *rng, qrt_dtype dtype, conversion *x, bool with_qparams,
                         op_case *c)
{
    void *codes = case_add_tensor(c, 0,
                                  QRT_PARAMS(qrt_tensor_params, .dtype = dtype,
                                             .rank = x->extents.rank, .shape = x->extents.sizes,
                                             .qparams = with_qparams ? &x->qparams : NULL));
    draw_codes(rng, dtype, codes, extents_count(&x->extents));
    const qrt_status status = qrt_dequantize_create(dtype, &x->qparams, &c->op);
    conversion_release(x);
    return status;
}

static qrt_status random_case(case_source *source, qrt_dtype dtype, op_case *c)
{
    conversion x = random_conversion(source, dtype, c);
    return finish(&source->rng, dtype, &x, one_in(&source->rng, 2), c);
}

static qrt_status shaped_case(case_rng *rng, const case_shape *shape, op_case *c)
{
    conversion x = shaped_conversion(shape, c);
    return finish(rng, (qrt_dtype)shape->dtype, &x, true, c);
}

const case_generator dequantize_cases = {
    .op = "dequantize",
    .random = random_case,
    .shaped = shaped_case,
    .options = conversion_options,
    .shapes = conversion_shapes,
};
