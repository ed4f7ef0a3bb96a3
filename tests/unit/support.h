/* What most unit tests need: outcomes, streams on every device, and tensors over arrays. */
#ifndef QRT_TESTS_SUPPORT_H
#define QRT_TESTS_SUPPORT_H

#include <qrt/qrt.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define assert_succeeds(call) check_outcome((call), QRT_OK, "", __LINE__)
#define assert_refused(call, status, words) check_outcome((call), (status), (words), __LINE__)
void check_outcome(qrt_status got, qrt_status wanted, const char *words, int line);

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

/* Runs a test once on each device. Its state is a stream set to that device. What `keep` and the
 * makers below return is released when the test ends. */
#define DEVICE_TEST(name, device)                                                                  \
    {                                                                                              \
#name " on " device, name, open_stream, close_stream, (void *)(device)                     \
    }
#define ON_EVERY_DEVICE(name)                                                                      \
    DEVICE_TEST(name, "reference"), DEVICE_TEST(name, "cpu"), DEVICE_TEST(name, "opencl:0")
int open_stream(void **state);
int close_stream(void **state);

/* For tests of placement, whose answers must not depend on this processor. */
void assume_avx2_speed(qrt_context *context);

/* Skips the test if its device is missing, or fails it if QRT_REQUIRE_OPENCL is 1. */
qrt_stream *stream_of(void **state);

qrt_tensor *keep(qrt_tensor *tensor);
qrt_table *keep_table(qrt_table *table);
qrt_op *keep_op(qrt_op *op);
void release_kept(void);

#define SHAPE(...) (int)LENGTH(((int64_t[]){__VA_ARGS__})), ((const int64_t[]){__VA_ARGS__})
/* Allocates if `data` is NULL. */
qrt_tensor *tensor_over(qrt_dtype dtype, void *data, int rank, const int64_t *shape);
qrt_tensor *quantized(const qrt_tensor *codes, float scale, int32_t zero_point);

#define VECTOR(type, dtype, ...)                                                                   \
    tensor_over(dtype, (type[]){__VA_ARGS__}, SHAPE(LENGTH(((type[]){__VA_ARGS__}))))
#define INT32S(...) VECTOR(int32_t, QRT_INT32, __VA_ARGS__)
#define INT64S(...) VECTOR(int64_t, QRT_INT64, __VA_ARGS__)
#define FLOATS(...) VECTOR(float, QRT_FLOAT32, __VA_ARGS__)

/* Min/max rows of `dtype`. */
qrt_table *table_of(qrt_stream *stream, float *weights, int64_t rows, int64_t dim, qrt_dtype dtype);

/* The tensor's elements, row-major on the host. */
void *elements(qrt_stream *stream, const qrt_tensor *tensor);

/* Seeded. `uniform` lies in [0, 1). */
double uniform(uint64_t *seed);
double normal(uint64_t *seed);
float *normal_values(uint64_t seed, int64_t rows, int64_t dim);

#endif
