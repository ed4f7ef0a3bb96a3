/* Capsules that lend tensors to DLPack consumers. */
#include "arrays.h"
#include "dlpack_abi.h"
#include "exchange.h"

#include <stdlib.h>

/* Freed on any thread, without the GIL. */
typedef struct dlpack_loan {
    union {
        DLManagedTensor legacy;
        versioned_tensor versioned;
    };
    qrt_tensor *tensor;
} dlpack_loan;

static void end_loan(dlpack_loan *loan)
{
    qrt_tensor_release(loan->tensor);
    free(loan);
}

static void delete_legacy(DLManagedTensor *managed)
{
    end_loan(managed->manager_ctx);
}

static void delete_versioned(versioned_tensor *managed)
{
    end_loan(managed->manager);
}

/* A consumer renames the capsule, and then ends the loan itself. */
static void destroy_capsule(PyObject *capsule)
{
    if (PyCapsule_IsValid(capsule, LEGACY_CAPSULE) || PyCapsule_IsValid(capsule, VERSIONED_CAPSULE))
        end_loan(PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule)));
}

/* Why consumers need a copy, or NULL. PyTorch ends the process on a negative stride. */
static const char *obstacle_to_sharing(const qrt_tensor_info *info, bool versioned)
{
    if (!lies_on_host(info))
        return "is not on the host";
    if (info->read_only && !versioned)
        return "is read-only, which DLPack before 1.0 cannot say";
    for (int i = 0; i < info->rank; i++)
        if (info->strides[i] < 0)
            return "has a negative stride";
    return is_aligned(info) ? NULL : "is not aligned";
}

PyObject *export_dlpack(const qrt_tensor *tensor, bool versioned, copy_policy policy)
{
    AUTO_TENSOR lent = qrt_tensor_retain(tensor);
    const char *obstacle = obstacle_to_sharing(qrt_tensor_describe(lent), versioned);
    if (obstacle && policy == COPY_NEVER)
        return PyErr_Format(PyExc_BufferError, "copy is False, but the tensor %s", obstacle);
    bool copied = obstacle || policy == COPY_ALWAYS;
    if (copied && !copy_to_host(&lent))
        return NULL;
    dlpack_loan *loan = malloc(sizeof *loan);
    if (!loan)
        return PyErr_NoMemory();

    const qrt_tensor_info *info = qrt_tensor_describe(lent);
    DLTensor described = {.data = info->data,
                          .device = {kDLCPU, 0},
                          .ndim = info->rank,
                          .dtype = dlpack_dtypes[info->dtype],
                          .shape = (int64_t *)info->shape,
                          .strides = (int64_t *)info->strides};
    loan->tensor = qrt_tensor_retain(lent);
    if (versioned)
        loan->versioned = (versioned_tensor){.major = ABI_MAJOR,
                                             .manager = loan,
                                             .deleter = delete_versioned,
                                             .flags = (info->read_only ? FLAG_READ_ONLY : 0) |
                                                      (copied ? FLAG_COPIED : 0),
                                             .tensor = described};
    else
        loan->legacy = (DLManagedTensor){described, loan, delete_legacy};

    PyObject *capsule =
        PyCapsule_New(loan, versioned ? VERSIONED_CAPSULE : LEGACY_CAPSULE, destroy_capsule);
    if (!capsule)
        end_loan(loan);
    return capsule;
}
