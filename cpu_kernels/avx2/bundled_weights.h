/* Exact int8 GEMM on vpmaddubsw, which multiplies twice as many values as vpmaddwd.
 *
 * A vector holds two neighbouring inputs of 16 pixels, as signed bytes, and meets the magnitudes of
 * one pair of weights. A negative weight reads the complement of its input, -x - 1, so each pair of
 * inputs is staged in four forms. Pairs whose magnitudes add up to at most BUNDLE_LOAD cannot leave
 * int16, whatever the inputs. Packing sorts each output's pairs into such bundles, and the kernel
 * carries a bundle's sum into a wider one only once. */
#ifndef QRT_CPU_KERNELS_AVX2_BUNDLED_WEIGHTS_H
#define QRT_CPU_KERNELS_AVX2_BUNDLED_WEIGHTS_H

#include "cpu_kernels/avx2/bundle_sums.h"

#define BUNDLE_LOAD 256
/* The mean load (sum of magnitudes) that packing reaches when load is what limits a bundle. */
#define USUAL_LOAD 246
#define SIGN_FORMS ((size_t)4)
/* Bundles stay within a slice of the depth, whose staged inputs fit L1. */
#define SLICE_PAIRS ((size_t)48)
/* A batch is this many output channels, which share one offset and one call of the epilogue. */
#define BATCH ((size_t)32)

/* Pairs in a bundle. */
#define MAX_SIZE ((size_t)4)
#define MIN_SIZE ((size_t)2)
#define SIZES (MAX_SIZE - MIN_SIZE + 1)

/* The packed weights start with this. Then come the batches' sums, the offsets of their slices as
 * [group][slice][batch], and those slices, which are made of bytes:
 *
 *     slice:  how many records have each size of bundle, from the greatest; the records
 *     record: the output's number in its batch; how many bundles it has; the bundles
 *     bundle: two magnitudes for each pair; SIGN_FORMS * pair + form for each
 *
 * Spare places in a bundle hold zeros. Like records lie together, for the branch predictor. */
typedef struct bundle_header {
    /* No output has more than SPAN_BUNDLES bundles in this many slices. */
    _Alignas(64) size_t span_slices;
} bundle_header;

typedef struct batch_sums {
    int32_t negative_magnitudes[BATCH];
} batch_sums;

INLINE size_t slices_of(const qrt_dense_args *a)
{
    return ceil_div(depth_of(a), 2 * SLICE_PAIRS);
}

INLINE size_t batches_of(const qrt_dense_args *a)
{
    return ceil_div(a->outputs, BATCH);
}

INLINE size_t batch_sums_at(size_t batch)
{
    return sizeof(bundle_header) + batch * sizeof(batch_sums);
}

INLINE size_t offsets_at(const qrt_dense_args *a)
{
    return batch_sums_at(a->groups * batches_of(a));
}

size_t qrt_dense_bundle_bytes(const qrt_dense_args *a);
void qrt_dense_bundle_pack(const qrt_dense_args *a, void *zeroed);

#endif
