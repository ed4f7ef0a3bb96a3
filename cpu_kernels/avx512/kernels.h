/* The kernels outside microkernels/ that have a 512-bit form. Each takes what its namesake in
 * vector/ takes, and hands that the cases which gain nothing from the width. */
#ifndef QRT_CPU_KERNELS_AVX512_KERNELS_H
#define QRT_CPU_KERNELS_AVX512_KERNELS_H

#include "cpu_kernels/pointwise.h"

qrt_bag_outcome qrt_bags_avx512(const qrt_bag_args *args);
qrt_bag_outcome qrt_bags_avx512_zen(const qrt_bag_args *args);
void qrt_quantize_avx512(const void *channel_args, size_t begin, size_t end);
void qrt_dequantize_avx512(const void *channel_args, size_t begin, size_t end);
void qrt_batch_norm_avx512(const void *channel_args, size_t begin, size_t end);
void qrt_cast_avx512(const void *cast_args, size_t begin, size_t end);
void qrt_pack_rows_avx512(const void *rows_args, size_t begin, size_t end);
void qrt_reduce_avx512(const void *lines_args, size_t begin, size_t end);
void qrt_softmax_avx512(const void *lines_args, size_t begin, size_t end);
void qrt_prepare_map_avx512(qrt_map_args *args);

#endif
