/* The kernel entries of the OpenCL backend. */
#include "backends/opencl/layers.h"
#include "backends/opencl/opencl.h"
#include "ops/bmm.h"
#include "ops/cast.h"
#include "ops/channel_map.h"
#include "ops/embedding.h"
#include "ops/lines.h"
#include "ops/packing.h"
#include "ops/pool.h"
#include "ops/rearrange.h"
#include "ops/resize.h"
#include "ops/statistics.h"

_Static_assert(QRT_FLOAT32 == 1 && QRT_FLOAT16 == 2 && QRT_BFLOAT16 == 3 && QRT_FLOAT64 == 4 &&
                   QRT_UINT8 == 5 && QRT_INT8 == 6 && QRT_INT32 == 7 && QRT_INT64 == 8 &&
                   QRT_UINT4 == 9 && QRT_UINT2 == 10 && QRT_BOOL == 11,
               "common.cl must have the values of qrt_dtype");

#define FUNCTION_ROW(id, name, signature, kernel, dtypes, ...)                                     \
    {&qrt_function_classes[QRT_FUNCTION_##id], dtypes, .run = qrt_cl_run_maps},

static const qrt_kernel_entry entries[] = {
    {&qrt_embedding_bag_class, QRT_TABLE_DTYPES, qrt_cl_supports_bags, qrt_cl_prepare_bags,
     .run = qrt_cl_run_bags},
    {&qrt_embedding_class, QRT_TABLE_DTYPES, qrt_cl_supports_bags, qrt_cl_prepare_bags,
     .run = qrt_cl_run_bags},
    {&qrt_batch_norm_class, QRT_NORMALIZED_DTYPES, NULL, qrt_cl_prepare_channel_map,
     .run = qrt_cl_run_channel_map},
    {&qrt_quantize_class, QRT_TENSOR_CODES, NULL, qrt_cl_prepare_channel_map,
     .run = qrt_cl_run_quantize},
    {&qrt_dequantize_class, QRT_TENSOR_CODES, NULL, qrt_cl_prepare_channel_map,
     .run = qrt_cl_run_channel_map},
    {&qrt_bmm_class, QRT_SET(QRT_FLOAT32), .run = qrt_cl_run_bmm},
    {&qrt_linear_class, QRT_DENSE_DTYPES, qrt_cl_supports_layer, qrt_cl_prepare_layer,
     qrt_cl_run_layer, .inexact = QRT_SET(QRT_FLOAT32)},
    {&qrt_conv2d_class, QRT_DENSE_DTYPES, qrt_cl_supports_layer, qrt_cl_prepare_layer,
     qrt_cl_run_layer, .inexact = QRT_SET(QRT_FLOAT32)},
    {&qrt_dynamic_linear_class, QRT_SET(QRT_FLOAT32), qrt_cl_supports_layer, qrt_cl_prepare_layer,
     .run = qrt_cl_run_layer},
    {&qrt_cast_class, QRT_TENSOR_DTYPES & ~QRT_SET(QRT_FLOAT64), .run = qrt_cl_run_cast},
    {&qrt_row_range_class, QRT_SET(QRT_FLOAT32), .run = qrt_cl_run_row_range},
    {&qrt_pack_rows_class, QRT_ROW_CODES, .run = qrt_cl_run_pack_rows},
    {&qrt_scale_channels_class, QRT_SET(QRT_FLOAT32), NULL, qrt_cl_prepare_channel_map,
     .run = qrt_cl_run_channel_map},
    {&qrt_value_range_class, QRT_FLOATS, .run = qrt_cl_run_statistics},
    {&qrt_histogram_class, QRT_FLOATS, .run = qrt_cl_run_statistics},
    {&qrt_pool_classes[QRT_MAX_POOL], QRT_COMPUTED_DTYPES, .run = qrt_cl_run_pool},
    {&qrt_pool_classes[QRT_AVG_POOL], QRT_COMPUTED_DTYPES, .run = qrt_cl_run_pool},
    {&qrt_pool_classes[QRT_ADAPTIVE_MAX_POOL], QRT_COMPUTED_DTYPES, .run = qrt_cl_run_pool},
    {&qrt_pool_classes[QRT_ADAPTIVE_AVG_POOL], QRT_COMPUTED_DTYPES, .run = qrt_cl_run_pool},
    {&qrt_cat_class, QRT_MOVED_DTYPES, .run = qrt_cl_run_maps},
    {&qrt_stack_class, QRT_MOVED_DTYPES, .run = qrt_cl_run_maps},
    {&qrt_index_select_class, QRT_MOVED_DTYPES, .run = qrt_cl_run_index_select},
    {&qrt_reduce_classes[QRT_REDUCE_SUM], QRT_NUMBER_DTYPES, .run = qrt_cl_run_lines},
    {&qrt_reduce_classes[QRT_REDUCE_MEAN], QRT_FLOAT32_ONLY, .run = qrt_cl_run_lines},
    {&qrt_reduce_classes[QRT_REDUCE_AMAX], QRT_FLOAT32_ONLY, .run = qrt_cl_run_lines},
    {&qrt_reduce_classes[QRT_REDUCE_AMIN], QRT_FLOAT32_ONLY, .run = qrt_cl_run_lines},
    {&qrt_reduce_classes[QRT_REDUCE_NORM], QRT_FLOAT32_ONLY, .run = qrt_cl_run_lines},
    {&qrt_cumsum_class, QRT_NUMBER_DTYPES, .run = qrt_cl_run_lines},
    {&qrt_softmax_class, QRT_FLOAT32_ONLY, .run = qrt_cl_run_lines},
    {&qrt_layer_norm_class, QRT_FLOAT32_ONLY, .run = qrt_cl_run_lines},
    {&qrt_pad_class, QRT_MOVED_DTYPES, .run = qrt_cl_run_resize},
    {&qrt_upsample_class, QRT_MOVED_DTYPES, .run = qrt_cl_run_resize},
    QRT_EVERY_FUNCTION(FUNCTION_ROW) /* One for each elementwise op. */
    {0},
};

const qrt_backend qrt_opencl_backend = {"opencl", entries};
