#include "runtime/registry.h"

static const qrt_backend *const backends[] = {&qrt_reference_backend, &qrt_cpu_backend,
                                              &qrt_opencl_backend};

bool qrt_registry_get(size_t index, qrt_registry_row *row)
{
    for (size_t b = 0; row && b < QRT_COUNTOF(backends); b++)
        for (const qrt_kernel_entry *each = backends[b]->entries; each->op; each++)
            for (qrt_dtype dtype = QRT_FLOAT32; dtype < QRT_DTYPE_COUNT; dtype++)
                if (qrt_dtype_in(dtype, each->dtypes) && index-- == 0) {
                    *row = (qrt_registry_row){each->op->name, backends[b]->name, dtype,
                                              qrt_dtype_in(dtype, each->inexact)};
                    return true;
                }
    return false;
}

const qrt_kernel_entry *qrt_registry_entry_of(const qrt_backend *backend, const qrt_op *op)
{
    const qrt_kernel_entry *entry = backend->entries;
    while (entry->op && entry->op != op->type)
        entry++;
    return entry;
}

static qrt_dtype_set needed_dtypes(const qrt_op *op, qrt_tensor *const *inputs)
{
    return op->dtypes ? op->dtypes : QRT_SET(inputs[0]->info.dtype);
}

bool qrt_registry_is_inexact(const qrt_backend *backend, const qrt_op *op,
                             qrt_tensor *const *inputs)
{
    return qrt_registry_entry_of(backend, op)->inexact & needed_dtypes(op, inputs);
}

qrt_status qrt_registry_find(const qrt_device *device, const qrt_op *op, qrt_tensor *const *inputs,
                             const qrt_kernel_entry **out)
{
    const qrt_kernel_entry *entry = qrt_registry_entry_of(device->backend, op);
    const qrt_dtype_set missing = needed_dtypes(op, inputs) & ~entry->dtypes;
    if (missing)
        return qrt_fail(QRT_ERR_UNSUPPORTED, "%s has no kernel for %s on %s", device->info.name,
                        op->type->name, qrt_dtype_name((qrt_dtype)__builtin_ctz(missing)));
    if (entry->supports && !qrt_cache_find(&op->prepared, device))
        QRT_TRY(entry->supports(device, op));
    *out = entry;
    return QRT_OK;
}

bool qrt_registry_must_prepare(const qrt_device *device, const qrt_op *op)
{
    return qrt_registry_entry_of(device->backend, op)->prepare &&
           !qrt_cache_find(&op->prepared, device);
}
