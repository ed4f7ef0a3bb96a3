/* The elements of row-major host tensors, as integers. */
#ifndef QRT_MODEL_INPUTS_ELEMENTS_H
#define QRT_MODEL_INPUTS_ELEMENTS_H

#include <qrt/tensor.h>

/* Of a tensor of float32, float64, int32 or int64. */
static inline int64_t element_at(const qrt_tensor_info *tensor, int64_t i)
{
    if (tensor->dtype != QRT_FLOAT32 && tensor->dtype != QRT_FLOAT64)
        return tensor->dtype == QRT_INT64 ? ((const int64_t *)tensor->data)[i]
                                          : ((const int32_t *)tensor->data)[i];
    const double value = tensor->dtype == QRT_FLOAT32 ? ((const float *)tensor->data)[i]
                                                      : ((const double *)tensor->data)[i];
    return value > -0x1p62 && value < 0x1p62 ? (int64_t)value : 0;
}

/* Also of a tensor of bytes. */
static inline void set_element(const qrt_tensor_info *tensor, int64_t i, int64_t value)
{
    if (tensor->dtype == QRT_INT64)
        ((int64_t *)tensor->data)[i] = value;
    else if (tensor->dtype == QRT_INT32)
        ((int32_t *)tensor->data)[i] = (int32_t)value;
    else if (tensor->dtype == QRT_FLOAT32)
        ((float *)tensor->data)[i] = (float)value;
    else if (tensor->dtype == QRT_FLOAT64)
        ((double *)tensor->data)[i] = (double)value;
    else
        ((uint8_t *)tensor->data)[i] = (uint8_t)value;
}

/* The dtype holds every integer from 0 to this. It is 0 for those that cannot be indices. */
static inline int64_t greatest_index(qrt_dtype dtype)
{
    return dtype == QRT_FLOAT32   ? 1 << 24
           : dtype == QRT_FLOAT64 ? (int64_t)1 << 53
           : dtype == QRT_INT32   ? INT32_MAX
           : dtype == QRT_INT64   ? INT64_MAX
                                  : 0;
}

#endif
