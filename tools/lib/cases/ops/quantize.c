#include "cases/codes.h"

#include <float.h>
#include <math.h>

static float draw_input(case_rng *rng, code_range codes, float scale, int32_t zero_point)
{
    /* 3e9 and 2^31 are where a conversion to int32 wraps. */
    static const float special[] = {0,        -0.0F,          3e9F,    -3e9F,    0x1p31F,
                                    -0x1p31F, 0x1.fffffep30F, 0x1p32F, -0x1p32F, 0x1p23F,
                                    0x1p24F,  65536,          -32769};
    const int64_t kind = draw_int(rng, 0, 15);
    if (kind == 0)
        return draw_non_finite(rng);
    if (kind == 1)
        return DRAW_FROM(rng, special) * scale;
    if (kind == 2)
        return one_in(rng, 8) ? FLT_MAX : draw_signed(rng, (magnitudes){-149, 127});
    const int64_t reach = one_in(rng, 2) ? 300 : (codes.most - codes.least) / 2 + 20;
    const int64_t centres[] = {zero_point, zero_point, codes.least, codes.most};
    const int64_t centre = DRAW_FROM(rng, centres);
    const float steps = (float)(centre - zero_point + draw_int(rng, -reach, reach));
    if (kind > 8)
        return (steps + draw_float(rng, 0, 1)) * scale;
    const float tie = (steps + 0.5F) * scale;
    return kind > 4 ? tie : nextafterf(tie, kind == 3 ? -INFINITY : INFINITY);
}

static qrt_status random_case(case_source *source, qrt_dtype dtype, op_case *c)
{
    conversion x = random_conversion(source, dtype, c);
    const qrt_qparams *q = &x.qparams;
    float *values = case_add_input(c, 0, QRT_FLOAT32, &x.extents);
    const qrt_tensor_info *input = qrt_tensor_describe(c->inputs[0]);
    for (int64_t i = 0; i < input->count; i++) {
        const int64_t channel = q->channels ? i / input->strides[q->axis] % q->channels : 0;
        values[i] =
            draw_input(&source->rng, codes_of(dtype), q->channels ? q->scales[channel] : q->scale,
                       q->zero_points ? q->zero_points[channel] : q->zero_point);
    }
    const qrt_status status = qrt_quantize_create(dtype, q, &c->op);
    conversion_release(&x);
    return status;
}

static qrt_status shaped_case(case_rng *rng, const case_shape *shape, op_case *c)
{
    conversion x = shaped_conversion(shape, c);
    draw_plain_floats(rng, case_add_input(c, 0, QRT_FLOAT32, &x.extents),
                      extents_count(&x.extents));
    const qrt_status status = qrt_quantize_create((qrt_dtype)shape->dtype, &x.qparams, &c->op);
    conversion_release(&x);
    return status;
}

const case_generator quantize_cases = {
    .op = "quantize",
    .random = random_case,
    .shaped = shaped_case,
    .options = conversion_options,
    .shapes = conversion_shapes,
};
