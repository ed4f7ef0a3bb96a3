/* Float 1x1 convolution with few outputs, on an input that has its channels first. Each channel's
 * pixels already fill the lanes, so it is read where it lies, a few channels at a time. */
#include "cpu_kernels/vector/dense/narrow.h"

#define STEP ((size_t)4)
#define TURN_OUTPUTS ((size_t)2)
/* A block's sums stay in L1, and its run of each channel is long enough to prefetch. */
#define BLOCK_PIXELS ((size_t)1024)

static size_t blocks_in_image(const qrt_dense_args *a)
{
    return ceil_div(a->plane_stride, BLOCK_PIXELS);
}

static qrt_dense_plan plan(const qrt_dense_args *a, size_t threads)
{
    (void)threads;
    return (qrt_dense_plan){.row_parts = a->pixels / a->plane_stride * blocks_in_image(a),
                            .column_parts = 1,
                            .scratch_bytes = sums_room(BLOCK_PIXELS, a->outputs) * sizeof(float)};
}

/* Adds `count` channels to the chains of one vector of pixels. */
INLINE void add_vector(const float *x, size_t stride, size_t count, const __m256 *weights,
                       size_t outputs, float *sums, size_t pixels)
{
    __m256 values[STEP];
    UNROLL
    for (size_t i = 0; i < count; i++) {
        PREFETCH_TO_L2((uintptr_t)x + (STEP + i) * stride * sizeof(float), 0);
        values[i] = pixels == PIXEL_LANES
                        ? _mm256_loadu_ps(x + i * stride)
                        : _mm256_maskload_ps(x + i * stride, first_lanes((int)pixels));
    }
    UNROLL
    for (size_t o = 0; o < outputs; o++) {
        float *at = sums + o * plane_pitch(BLOCK_PIXELS);
        __m256 sum = _mm256_loadu_ps(at);
        UNROLL
        for (size_t i = 0; i < count; i++)
            sum = _mm256_fmadd_ps(values[i], weights[o * STEP + i], sum);
        _mm256_storeu_ps(at, sum);
    }
}

INLINE void add_channels(const qrt_dense_args *a, const float *x, size_t pixels, size_t channel,
                         size_t count, size_t output, size_t outputs, float *sums)
{
    const float *plain = (const float *)a->weights + output * a->inputs + channel;
    __m256 weights[TURN_OUTPUTS * STEP];
    UNROLL
    for (size_t i = 0; i < outputs * count; i++)
        weights[i / count * STEP + i % count] =
            _mm256_broadcast_ss(plain + i / count * a->inputs + i % count);
    const size_t stride = a->plane_stride;
    x += channel * stride;
    sums += output * plane_pitch(BLOCK_PIXELS);
    size_t at = 0;
    for (; at + PIXEL_LANES <= pixels; at += PIXEL_LANES)
        add_vector(x + at, stride, count, weights, outputs, sums + at, PIXEL_LANES);
    if (at < pixels)
        add_vector(x + at, stride, count, weights, outputs, sums + at, pixels % PIXEL_LANES);
}

INLINE void add_to_all(const qrt_dense_args *a, const float *x, size_t pixels, size_t channel,
                       size_t count, float *sums)
{
    size_t output = 0;
    for (; output + TURN_OUTPUTS <= a->outputs; output += TURN_OUTPUTS)
        add_channels(a, x, pixels, channel, count, output, TURN_OUTPUTS, sums);
    if (output < a->outputs)
        add_channels(a, x, pixels, channel, count, output, 1, sums);
}

static void run(const qrt_dense_args *a, const qrt_dense_plan *p, size_t part, void *scratch)
{
    (void)p;
    const size_t image = part / blocks_in_image(a),
                 first = part % blocks_in_image(a) * BLOCK_PIXELS;
    const size_t pixels = min_size(BLOCK_PIXELS, a->plane_stride - first);
    const size_t pitch = plane_pitch(BLOCK_PIXELS);
    const float *x = (const float *)a->x + image * a->inputs * a->plane_stride + first;
    for (size_t o = 0; o < a->outputs; o++)
        memset((float *)scratch + o * pitch, 0, (pixels + PIXEL_LANES) * sizeof(float));
    size_t channel = 0;
    for (; channel + STEP <= a->inputs; channel += STEP)
        add_to_all(a, x, pixels, channel, STEP, scratch);
    for (; channel < a->inputs; channel++)
        add_to_all(a, x, pixels, channel, 1, scratch);
    finish_planes(a, scratch, pitch,
                  (qrt_sum_block){.first_pixel = image * a->plane_stride + first,
                                  .width = pixels,
                                  .columns = a->outputs});
}

const qrt_dense_method qrt_dense_narrow_planes = {plain_weight_bytes, copy_plain_weights, plan,
                                                  run};
