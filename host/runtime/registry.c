#include "runtime/registry.h"

#include "ops/layouts.h"
#include "ops/schema.h"

static const qrt_backend *const backends[] = {&qrt_reference_backend, &qrt_cpu_backend,
                                              &qrt_opencl_backend};

static qrt_dtype_set inexact_dtypes(const qrt_kernel_entry *entry, const qrt_op_class *type)
{
    return entry->inexact ? entry->inexact(type) : 0;
}

bool qrt_registry_get(size_t index, qrt_registry_row *row)
{
    for (size_t b = 0; row && b < QRT_COUNTOF(backends); b++)
        for (size_t i = 0; backends[b]->entries && qrt_op_classes[i]; i++) {
            const qrt_op_class *type = qrt_op_classes[i];
            const qrt_kernel_entry *entry = backends[b]->entries[i];
            for (qrt_dtype dtype = QRT_FLOAT32; dtype < QRT_DTYPE_COUNT; dtype++)
                if (qrt_dtype_in(dtype, type->dtypes) && index-- == 0) {
                    *row = (qrt_registry_row){type->name, backends[b]->name, dtype,
                                              qrt_dtype_in(dtype, inexact_dtypes(entry, type))};
                    return true;
                }
        }
    return false;
}

const qrt_kernel_entry *qrt_registry_entry_of(const qrt_backend *backend, const qrt_op *op)
{
    return backend->entries[qrt_op_class_number(op->type)];
}

static qrt_dtype_set needed_dtypes(const qrt_op *op, qrt_tensor *const *inputs)
{
    return op->dtypes ? op->dtypes : QRT_SET(inputs[0]->info.dtype);
}

bool qrt_registry_is_inexact(const qrt_backend *backend, const qrt_op *op,
                             qrt_tensor *const *inputs)
{
    return backend->entries &&
           inexact_dtypes(qrt_registry_entry_of(backend, op), op->type) & needed_dtypes(op, inputs);
}

bool qrt_registry_lacks_float64(const qrt_device *device, const qrt_op *op,
                                qrt_tensor *const *inputs)
{
    return device->lacks_float64 && qrt_dtype_in(QRT_FLOAT64, needed_dtypes(op, inputs)) &&
           !qrt_registry_entry_of(device->backend, op)->emulates_float64;
}

qrt_status qrt_registry_find(const qrt_device *device, const qrt_op *op, qrt_tensor *const *inputs,
                             const qrt_kernel_entry **out)
{
    const qrt_kernel_entry *entry = qrt_registry_entry_of(device->backend, op);
    const qrt_dtype_set missing = needed_dtypes(op, inputs) & ~op->type->dtypes;
    if (missing)
        return qrt_fail(QRT_ERR_UNSUPPORTED, "%s has no kernel for %s on %s", device->info.name,
                        op->type->name, qrt_dtype_name((qrt_dtype)__builtin_ctz(missing)));
    if (qrt_registry_lacks_float64(device, op, inputs))
        return qrt_fail(QRT_ERR_UNSUPPORTED, "%s has no float64 (cl_khr_fp64), which this %s needs",
                        device->info.name, op->type->name);
    if (entry->supports && !qrt_cache_find(&op->prepared, device))
        QRT_TRY(entry->supports(device, op));
    *out = entry;
    return QRT_OK;
}

bool qrt_registry_reads(const qrt_device *device, const qrt_op *op, size_t index,
                        const qrt_form *input, const qrt_form *result)
{
    if (qrt_op_reads(op, index, input, result))
        return true;
    const qrt_kernel_entry *entry = index ? NULL : qrt_registry_entry_of(device->backend, op);
    return entry && entry->also_reads && entry->also_reads(device, op, input);
}

bool qrt_registry_must_prepare(const qrt_device *device, const qrt_op *op)
{
    return qrt_registry_entry_of(device->backend, op)->prepare &&
           !qrt_cache_find(&op->prepared, device);
}
