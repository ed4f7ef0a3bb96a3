/* Compiled programs, kept on disk. Whatever fails here only leaves a program to be compiled. */
#ifndef QRT_BACKENDS_OPENCL_PROGRAM_CACHE_H
#define QRT_BACKENDS_OPENCL_PROGRAM_CACHE_H

#include "backends/opencl/opencl.h"

/* A hash of all that decides the binary. */
typedef struct qrt_cl_program_key {
    uint64_t high, low;
} qrt_cl_program_key;

qrt_cl_program_key qrt_cl_key_of(const qrt_cl_device *device, const char *const *sources,
                                 size_t source_count, const char *options);

/* The program, built, or NULL. */
cl_program qrt_cl_load_program(const qrt_cl_device *device, qrt_cl_program_key key,
                               const char *options);

void qrt_cl_store_program(const qrt_cl_device *device, qrt_cl_program_key key, cl_program program);

#endif
