/* Conversions. Each keeps its input's order of axes in memory. */
#ifndef QRT_QUANTIZE_H
#define QRT_QUANTIZE_H

#include <qrt/op.h>

QRT_BEGIN_DECLS

/* "quantize": float32 to codes of `dtype` (uint8, int8 or int32), which is its registry dtype.
 * code = clamp(rint(x * (1 / scale)) + zero_point); NaN gives the zero point. */
QRT_API qrt_status qrt_quantize_create(qrt_dtype dtype, const qrt_qparams *qparams, qrt_op **out);
QRT_API qrt_status qrt_quantize(qrt_stream *stream, const qrt_tensor *x, qrt_dtype dtype,
                                const qrt_qparams *qparams, qrt_tensor **output);

/* "dequantize": the reverse. An input that has qparams must have the op's. */
QRT_API qrt_status qrt_dequantize_create(qrt_dtype dtype, const qrt_qparams *qparams, qrt_op **out);
QRT_API qrt_status qrt_dequantize(qrt_stream *stream, const qrt_tensor *x, qrt_tensor **output);

/* "cast": any float dtype to float32, or float32 to float16 or bfloat16, rounding to nearest even.
 * Also float32, float64, int32, int64, bool, or uint8 or int8 without qparams, to any of the first
 * five. Floats are truncated towards zero and saturate, NaN gives 0, and int64 wraps into int32.
 * Anything but zero is true. Its registry dtype is the input's, or float64 if it gives that. */
QRT_API qrt_status qrt_cast_create(qrt_dtype to, qrt_op **out);
QRT_API qrt_status qrt_cast(qrt_stream *stream, const qrt_tensor *x, qrt_dtype to,
                            qrt_tensor **output);

QRT_END_DECLS

#endif
