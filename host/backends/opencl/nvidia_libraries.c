/* What to tell the user when a container has only part of NVIDIA's driver set up. */
#include "backends/opencl/opencl.h"

#include <dlfcn.h>
#include <unistd.h>

#define DRIVER "libnvidia-opencl.so.1"
#define COMPILER "libnvidia-nvvm.so.4"
#define VENDORS "/etc/OpenCL/vendors"

/* The library stays loaded, since drivers are not written to be unloaded. */
static bool can_load(const char *library)
{
    void *handle = dlopen(library, RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE);
    if (handle)
        dlclose(handle);
    return handle;
}

void qrt_cl_explain_missing_nvidia(qrt_text *skipped)
{
    if (!can_load(DRIVER))
        return;
    const char *chosen = getenv("OCL_ICD_VENDORS");
    qrt_text_add(skipped, "NVIDIA's OpenCL driver is installed, but ");
    if (chosen && *chosen)
        qrt_text_add(skipped,
                     "gives no device with OCL_ICD_VENDORS=%s. It must name a folder "
                     "with a file nvidia.icd that holds " DRIVER "\n",
                     chosen);
    else if (access(VENDORS "/nvidia.icd", F_OK) == 0)
        qrt_text_add(skipped, "finds no GPU. Check that nvidia-smi lists one\n");
    else
        qrt_text_add(skipped, "not registered. To enable it, run as root: mkdir -p " VENDORS
                              " && echo " DRIVER " > " VENDORS "/nvidia.icd\n");
}

qrt_status qrt_cl_check_nvidia_compiler(const qrt_cl_device *device)
{
    if (device->vendor != QRT_CL_NVIDIA || can_load(COMPILER))
        return QRT_OK;
    return qrt_fail(QRT_ERR_DEVICE,
                    "%s cannot compile: NVIDIA's driver needs " COMPILER ", which is not on the "
                    "library path. Mount it from the host, or add its folder to LD_LIBRARY_PATH",
                    device->name);
}
