/* What the methods for float layers with few outputs share. Each output is one chain of fma, so
 * pixels fill the lanes, and the sums come out as a plane for each output. */
#ifndef QRT_CPU_KERNELS_VECTOR_DENSE_NARROW_H
#define QRT_CPU_KERNELS_VECTOR_DENSE_NARROW_H

#include "cpu_kernels/vector/dense/parts.h"
#include "cpu_kernels/vector/layout/planes.h"

#define PIXEL_LANES ((size_t)8)

/* The weights keep their plain order. */
static inline size_t plain_weight_bytes(const qrt_dense_args *a)
{
    return a->groups * a->outputs * depth_of(a) * sizeof(float);
}

static inline void copy_plain_weights(const qrt_dense_args *a, void *zeroed)
{
    memcpy(zeroed, a->weights, plain_weight_bytes(a));
}

/* Floats between planes: an odd number of cache lines, with room for a vector that starts at the
 * last value. */
INLINE size_t plane_pitch(size_t values)
{
    return (ceil_div(values + PIXEL_LANES, 16) | 1) * 16;
}

/* Floats of scratch for the planes, and for the transposed copy that finish_planes() makes. */
INLINE size_t sums_room(size_t pixels, size_t columns)
{
    return 2 * columns * plane_pitch(pixels) + 32;
}

/* Transposes the planes to channels-last and runs the epilogue. `block` says where the sums go. */
static inline void finish_planes(const qrt_dense_args *a, float *planes, size_t pitch,
                                 qrt_sum_block block)
{
    float *woven = planes;
    if (block.columns > 1) {
        woven += block.columns * pitch;
        qrt_copy_plane_vector(sizeof(float), block.width, block.columns,
                              (qrt_plane){(char *)woven, (ptrdiff_t)block.columns, 1},
                              (qrt_plane){(char *)planes, 1, (ptrdiff_t)pitch});
    }
    block.sums = (const int32_t *)woven;
    block.pixel_stride = block.columns;
    block.height = 1;
    qrt_dense_finish_gapless(a, block);
}

#endif
