/* Each backend's kernel entry for each op. */
#include "backends/backend.h"

#define QRT_OP(name, launcher)                                                                     \
    extern const qrt_kernel_entry qrt_host_##launcher##_entry, qrt_cl_##launcher##_entry;
#include "ops/list.h"

static const qrt_kernel_entry *const host_entries[] = {
#define QRT_OP(name, launcher) &qrt_host_##launcher##_entry,
#include "ops/list.h"
};

const qrt_backend qrt_reference_backend = {"reference", host_entries};
const qrt_backend qrt_cpu_backend = {"cpu", host_entries};

#ifdef QRT_HAVE_OPENCL
static const qrt_kernel_entry *const opencl_entries[] = {
#define QRT_OP(name, launcher) &qrt_cl_##launcher##_entry,
#include "ops/list.h"
};

const qrt_backend qrt_opencl_backend = {"opencl", opencl_entries};
#else
const qrt_backend qrt_opencl_backend = {"opencl", NULL};
#endif
