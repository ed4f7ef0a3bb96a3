/* The parts of DLPack 1.x that the binding uses. Debian's header stops at 0.6, so they are declared
 * here under names that a newer header does not take. */
#ifndef QRT_PYTHON_DLPACK_ABI_H
#define QRT_PYTHON_DLPACK_ABI_H

#include "binding.h"

#include <dlpack/dlpack.h>

#define LEGACY_CAPSULE "dltensor"
#define VERSIONED_CAPSULE "dltensor_versioned"
#define USED_CAPSULE(name) "used_" name

enum { ABI_MAJOR = 1 };
enum { CODE_BOOL = 6 };
enum { FLAG_READ_ONLY = 1, FLAG_COPIED = 2 };

typedef struct versioned_tensor {
    uint32_t major, minor;
    void *manager;
    void (*deleter)(struct versioned_tensor *self);
    uint64_t flags;
    DLTensor tensor;
} versioned_tensor;

/* The start of the table in a type's __dlpack_c_exchange_api__. */
typedef struct exchange_api {
    uint32_t major, minor;
    const struct exchange_api *older;
    void (*allocate)(void);
    int (*export_tensor)(void *object, versioned_tensor **out);
} exchange_api;

static const DLDataType dlpack_dtypes[] = {
    [QRT_FLOAT32] = {kDLFloat, 32, 1},   [QRT_FLOAT16] = {kDLFloat, 16, 1},
    [QRT_BFLOAT16] = {kDLBfloat, 16, 1}, [QRT_FLOAT64] = {kDLFloat, 64, 1},
    [QRT_UINT8] = {kDLUInt, 8, 1},       [QRT_INT8] = {kDLInt, 8, 1},
    [QRT_INT32] = {kDLInt, 32, 1},       [QRT_INT64] = {kDLInt, 64, 1},
    [QRT_BOOL] = {CODE_BOOL, 8, 1},
};

#endif
