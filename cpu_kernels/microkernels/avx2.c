/* AVX2 has no byte dot product, so its products are the methods of avx2/. */
#define SIMD_HAS_BYTE_DOTS 0
#include "cpu_kernels/avx2/depthwise.h"
#include "cpu_kernels/microkernels/depthwise_floats.h"
#include "cpu_kernels/microkernels/dot_rows.h"
#include "cpu_kernels/microkernels/finish.h"
#include "cpu_kernels/microkernels/linear_4bit.h"
#include "cpu_kernels/microkernels/quantize_rows.h"
#include "cpu_kernels/microkernels/scan.h"
#include "cpu_kernels/microkernels/winograd.h"
#include "cpu_kernels/recurrent.h"

const qrt_microkernels qrt_microkernels_avx2 = {
    .choose_product = qrt_dense_choose_avx2,
    .dot_rows = dot_rows,
    .quantize_rows = quantize_rows,
    .finish = finish,
    .advance_cells = qrt_cell_vector,
    .depthwise = {strip_bytes, put_weight, convolve},
    .depthwise_floats = {SIMD_LANES, convolve_floats},
    .winograd = {transform_patch, transform_tile},
    .scan = {start_scan, run_scan},
    .linear_4bit = {STRIP_WIDTH, quantize_4bit_rows, multiply_4bit},
};
