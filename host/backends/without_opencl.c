/* The OpenCL backend of a build with QRT_OPENCL=OFF: no kernels and no devices. */
#include "backends/backend.h"

size_t qrt_opencl_discover(qrt_device **devices, size_t first, size_t capacity, qrt_text *skipped)
{
    (void)devices;
    (void)skipped;
    (void)capacity;
    return first;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the real one writes it. */
qrt_status qrt_opencl_adopt_context(void *native_context, qrt_device **devices, size_t *count,
                                    size_t capacity)
{
    (void)native_context;
    (void)devices;
    (void)count;
    (void)capacity;
    return qrt_opencl_check_process();
}

void qrt_opencl_stop(void)
{
}

qrt_status qrt_opencl_check_process(void)
{
    return qrt_fail(QRT_ERR_DEVICE, "this qrt was built without OpenCL");
}
