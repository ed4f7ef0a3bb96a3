/* quantize, dequantize, batch_norm and scale_channels at 256 bits. */
#include "cpu_kernels/vector/elementwise/channel_steps.h"
#include "cpu_kernels/vector/elementwise/channel_walk.h"

INLINE void map_codes(const qrt_channel_args *a, map_kind kind, size_t begin, size_t end)
{
    if (a->codes == QRT_U8)
        map(a, kind, QRT_U8, begin, end);
    else if (a->codes == QRT_I8)
        map(a, kind, QRT_I8, begin, end);
    else
        map(a, kind, QRT_I32, begin, end);
}

void qrt_quantize_vector(const void *channel_args, size_t begin, size_t end)
{
    const qrt_channel_args *a = channel_args;
    if (!a->clipped)
        map_codes(a, QUANTIZE, begin, end);
    else if (a->codes == QRT_U8 ? map(a, QUANTIZE, QRT_U8, begin, end)
                                : map(a, QUANTIZE, QRT_I8, begin, end))
        *a->clipped = true;
}

void qrt_dequantize_vector(const void *channel_args, size_t begin, size_t end)
{
    map_codes(channel_args, DEQUANTIZE, begin, end);
}

void qrt_batch_norm_vector(const void *channel_args, size_t begin, size_t end)
{
    const qrt_channel_args *a = channel_args;
    if (a->codes == QRT_F32 && a->lowest == 0)
        map(a, RECTIFY, QRT_F32, begin, end);
    else if (a->codes == QRT_F32)
        map(a, NORMALIZE, QRT_F32, begin, end);
    else if (a->codes != QRT_I32 && !a->fits_int32)
        qrt_batch_norm_scalar(a, begin, end);
    else if (a->codes == QRT_I32 || a->lowest != a->out_zero_point)
        map_codes(a, NORMALIZE, begin, end);
    else if (a->codes == QRT_U8)
        map(a, RECTIFY, QRT_U8, begin, end);
    else
        map(a, RECTIFY, QRT_I8, begin, end);
}

void qrt_scale_channels_vector(const void *channel_args, size_t begin, size_t end)
{
    map(channel_args, SCALE, QRT_F32, begin, end);
}
