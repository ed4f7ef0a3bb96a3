/* Table groups, batches for them, and a context with two OpenCL devices that "auto" prefers. */
#ifndef QRT_TESTS_SUPPORT_GROUPS_H
#define QRT_TESTS_SUPPORT_GROUPS_H

#include "support.h"

/* Has PoCL give two devices. Call it before any driver starts. */
void ask_for_two_devices(void);

/* Skips the test with fewer than `devices`, or fails it if QRT_REQUIRE_OPENCL is 1. Its CPU has one
 * thread, and is said to be very slow. */
qrt_context *context_with_gpus(size_t devices);

/* Runs the tests while a context keeps the devices, and so their compiled kernels. */
#define run_keeping_devices(tests) cmocka_run_group_tests(tests, keep_devices, let_devices_go)
int keep_devices(void **state);
int let_devices_go(void **state);

qrt_health health_of(qrt_context *context, const char *device);

/* At 8 bits a row then takes 32 bytes on a device. */
enum { GROUP_DIM = 24, GROUP_ROW_BYTES = 32 };

/* 8-bit rows from a seed. The caller releases it. */
qrt_table *random_table(uint64_t seed, int64_t rows, int64_t dim);

/* Kept int32 indices below `rows`, and lengths. A bag of table t has 0 to 2 * means[t] indices. */
void random_batch(int64_t rows, const int *means, size_t tables, int64_t batch,
                  qrt_tensor *inputs[2]);

/* The oracle's result, kept and row-major on the host. */
const qrt_tensor *by_the_oracle(const qrt_op *op, qrt_tensor *const *inputs, size_t input_count);

/* For a gapless tensor. */
size_t bytes_of(const qrt_tensor *tensor);

/* `wanted` is row-major on the host. */
#define assert_same_elements(stream, got, wanted) check_elements(stream, got, wanted, __LINE__)
void check_elements(qrt_stream *stream, const qrt_tensor *got, const qrt_tensor *wanted, int line);

#endif
