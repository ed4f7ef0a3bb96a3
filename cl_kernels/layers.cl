/* What the kernels of linear and conv2d share: window addressing, 8-bit dot products and the
 * epilogue. docs/dense.md has the formulas.
 *
 * A pixel is a row of the GEMM. Its window is the input under the convolution's kernel, a tap is
 * one position of that kernel, and the depth (K) runs over taps and then input channels. A word is
 * four 8-bit values along the depth, a chunk is 16, and a quad is four adjacent output channels. */
#include "dot_bytes.cl"
#include "layer_layout.h"

/* Every layer kernel takes these. `constants` holds the alphas, padded to a multiple of 4, then
 * the betas. */
#define LAYER_PARAMETERS                                                                           \
    __global const uchar *restrict x, qrt_cl_source source, __global const uint *restrict weights, \
        uint words, __global const uchar *restrict constants,                                      \
        __global const uchar *restrict residual, __global uchar *restrict y, qrt_cl_result result

/* The input pixel under the first tap of the kernel, which may lie in the padding. */
typedef struct window {
    uint image_row; /* The image's first row, counted over the whole batch. */
    int y, x;
} window;

INLINE window window_of(const qrt_cl_source *s, uint pixel)
{
    pixel += s->first_pixel;
    const uint line = pixel / s->width.out, image = line / s->height.out;
    return (window){image * s->height.in,
                    (line - image * s->height.out) * s->height.stride - s->height.padding,
                    (pixel - line * s->width.out) * s->width.stride - s->width.padding};
}

/* Gives the first element under a tap, or false if that is padding. */
INLINE bool find_tap(const qrt_cl_source *s, window w, uint ky, uint kx, ulong *at)
{
    const uint y = w.y + ky * s->height.dilation, x = w.x + kx * s->width.dilation;
    *at = ((w.image_row + y) * s->width.in + x) * s->pitch;
    return y < s->height.in && x < s->width.in;
}

/* A position in the depth. */
typedef struct tap {
    uint y, x, channel;
} tap;

INLINE tap tap_of(const qrt_cl_source *s, uint k)
{
    const uint number = k / s->inputs, y = number / s->width.kernel_size;
    return (tap){y, number - y * s->width.kernel_size, k - number * s->inputs};
}

INLINE tap next_tap(const qrt_cl_source *s, tap t, uint channels)
{
    if (t.channel + 1 < channels)
        return (tap){t.y, t.x, t.channel + 1};
    return t.x + 1 < s->width.kernel_size ? (tap){t.y, t.x + 1, 0} : (tap){t.y + 1, 0, 0};
}

/* 16 codes, as they are stored. The source is aligned, and its groups are made of whole chunks. */
INLINE uint4 fetch_chunk(__global const uchar *x, const qrt_cl_source *s, window w, tap t,
                         uint group)
{
    ulong at;
    if (find_tap(s, w, t.y, t.x, &at) && t.y < s->height.kernel_size)
        return *(__global const uint4 *)(x + s->at + at + (ulong)group * s->inputs + t.channel);
    return s->zero;
}

INLINE int4 add_codes(uint codes, uint4 weights, int4 sums)
{
    return (int4)(dot_bytes(codes, weights.x, sums.x), dot_bytes(codes, weights.y, sums.y),
                  dot_bytes(codes, weights.z, sums.z), dot_bytes(codes, weights.w, sums.w));
}

/* Zero-point compensation: subtracts zero point * weight sum from the int32 accumulators. A dynamic
 * layer's are then multiplied by the row's scale. */
INLINE float4 dequantize_sums(int4 sums, int4 weight_sums, __global const uchar *x,
                              const qrt_cl_source *s, const qrt_cl_result *r, uint pixel)
{
    uint2 qparams = (uint2)(as_uint(1.0f), (s->zero ^ s->flip) & 255);
    if (r->coded_rows)
        qparams = ((__global const uint2 *)(x + r->row_qparams_at))[pixel];
    return convert_float4(sums - (int)qparams.y * weight_sums) * as_float(qparams.x);
}

INLINE uint4 split_bytes(uint word)
{
    return (uint4)(word & 255, word >> 8 & 255, word >> 16 & 255, word >> 24);
}

/* Loads min(count, 4) floats as their bits, or as many bytes, zero-extended. */
INLINE uint4 load_elements(__global const uchar *from, ulong at, int count, bool floats)
{
    if (count >= 4 && !(at & 3))
        return floats ? ((__global const uint4 *)from)[at / 4]
                      : split_bytes(((__global const uint *)from)[at / 4]);
    uint4 elements = 0;
    LOOP for (int i = min(count, 4) - 1; i >= 0; i--) elements =
        (uint4)(floats ? ((__global const uint *)from)[at + i] : from[at + i], elements.xyz);
    return elements;
}

INLINE uint join_bytes(uint4 bytes)
{
    return (bytes.x & 255) | (bytes.y & 255) << 8 | (bytes.z & 255) << 16 | bytes.w << 24;
}

INLINE void store_elements(__global uchar *to, ulong at, int count, bool floats, uint4 elements)
{
    if (count >= 4 && !(at & 3)) {
        if (floats)
            ((__global uint4 *)to)[at / 4] = elements;
        else
            ((__global uint *)to)[at / 4] = join_bytes(elements);
        return;
    }
    LOOP for (int i = 0; i < min(count, 4);
              i++, elements = elements.yzwx) if (floats)((__global uint *)to)[at + i] = elements.x;
    else to[at + i] = (uchar)elements.x;
}

INLINE uint4 narrow_codes(float4 values, int zero_point, int lowest)
{
    return (uint4)(narrow_code(zero_if_nan(values.x), zero_point, lowest, lowest + 255),
                   narrow_code(zero_if_nan(values.y), zero_point, lowest, lowest + 255),
                   narrow_code(zero_if_nan(values.z), zero_point, lowest, lowest + 255),
                   narrow_code(zero_if_nan(values.w), zero_point, lowest, lowest + 255));
}

/* Up to four adjacent output channels, with their multipliers (alpha) and biases (beta). */
typedef struct output_quad {
    uint channel;
    int count;
    float4 alpha, beta;
} output_quad;

INLINE output_quad quad_of(__global const uchar *constants, const qrt_cl_result *r, uint channel,
                           int count)
{
    const uint betas = (r->channels + 3) / 4 * 4;
    return (output_quad){channel, count, as_float4(load_elements(constants, channel, count, true)),
                         as_float4(load_elements(constants, betas + channel, count, true))};
}

/* Bias, residual, ReLU and requantization. */
INLINE void apply_epilogue(float4 sums, const output_quad *q, uint pixel,
                           __global const uchar *residual, __global uchar *y,
                           const qrt_cl_result *r)
{
    const bool floats = r->type == F32;
    const int lowest = r->type == I8 ? -128 : 0;
    float4 values = fma(sums, q->alpha, q->beta);
    if (r->has_residual) {
        const ulong at = r->residual_at + (ulong)pixel * r->channels + q->channel;
        const uint4 given = load_elements(residual, at, q->count, floats);
        const int4 steps = (as_int4(given) ^ -lowest) + (lowest - r->residual_zero_point);
        values = fma(floats ? as_float4(given) : convert_float4(steps), (float4)r->gamma, values);
    }
    if (r->relu)
        values = select(values, (float4)0, values < 0);
    store_elements(y, r->at + pixel * r->pitch + q->channel, q->count, floats,
                   floats ? as_uint4(values) : narrow_codes(values, r->zero_point, lowest));
}
