/* Finds the OpenCL devices, and reads what placement and the kernels need to know of them. */
#include "backends/opencl/opencl.h"
#include "core/process.h"

#include <stdio.h>
#include <string.h>

#define MAX_PLATFORMS 16
#define MAX_PLATFORM_DEVICES 64
#define GROUP_SIZE 128
#define LEAST_GROUP_SIZE 8
#define NVIDIA_VENDOR_ID 0x10DE

/* One more than the fork generation that started the drivers, or 0. */
static atomic_uint started_in;

/* The devices that anything still holds. The lock also keeps two threads from starting the drivers
 * at once, which makes some give wrong answers. */
static qrt_cl_device *live_devices;
static pthread_mutex_t live_lock = PTHREAD_MUTEX_INITIALIZER;

bool qrt_cl_usable(void)
{
    return !started_in || started_in == qrt_fork_generation() + 1;
}

qrt_status qrt_opencl_check_process(void)
{
    if (qrt_cl_usable())
        return QRT_OK;
    return qrt_fail(QRT_ERR_DEVICE,
                    "OpenCL was started before a fork, and does not work in the child; use cpu");
}

/* A property that cannot be read is zero. Integers narrower than 64 bits fill the low bytes. */
static uint64_t number(cl_device_id id, cl_device_info property)
{
    uint64_t value = 0;
    clGetDeviceInfo(id, property, sizeof value, &value, NULL);
    return value;
}

/* Cautious figures, since a wrong move to a device costs more than a wrong stay on the CPU. */
static qrt_costs default_costs(const qrt_device_info *info, bool shares_host_memory)
{
    if (info->kind == QRT_DEVICE_CPU)
        return (qrt_costs){sizeof(qrt_costs), 50e-6, 20e-6, 8e9, 1e9, 5e6, 0.2e9};
    const double units = info->compute_units;
    return (qrt_costs){.size = sizeof(qrt_costs),
                       .launch_seconds = 20e-6,
                       .transfer_seconds = 10e-6,
                       .transfer_bytes_per_second = 10e9,
                       .memory_bytes_per_second = shares_host_memory ? 25e9 : units * 8e9,
                       .rows_per_second = shares_host_memory ? 100e6 : units * 50e6,
                       .values_per_second = units * (shares_host_memory ? 2e9 : 20e9)};
}

static void describe(qrt_cl_device *device, cl_platform_id platform, size_t index)
{
    cl_device_id id = device->id;
    char platform_name[120] = "", version[120] = "";
    clGetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof platform_name, platform_name, NULL);
    clGetDeviceInfo(id, CL_DRIVER_VERSION, sizeof version, version, NULL);
    clGetDeviceInfo(id, CL_DEVICE_NAME, sizeof device->hardware, device->hardware, NULL);
    snprintf(device->driver, sizeof device->driver, "%s %s", platform_name, version);
    snprintf(device->name, sizeof device->name, "opencl:%zu", index);
    const bool is_cpu = number(id, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU;
    qrt_device *base = &device->base;
    base->info = (qrt_device_info){.name = device->name,
                                   .backend = qrt_opencl_backend.name,
                                   .hardware = device->hardware,
                                   .driver = device->driver,
                                   .kind = is_cpu ? QRT_DEVICE_CPU : QRT_DEVICE_GPU,
                                   .compute_units = (int)number(id, CL_DEVICE_MAX_COMPUTE_UNITS),
                                   .memory_bytes = number(id, CL_DEVICE_GLOBAL_MEM_SIZE),
                                   .max_buffer_bytes = number(id, CL_DEVICE_MAX_MEM_ALLOC_SIZE)};
    base->costs = default_costs(&base->info, number(id, CL_DEVICE_HOST_UNIFIED_MEMORY));
    base->table_budget = qrt_default_table_budget(base->info.memory_bytes);
    base->alignment = 16;
    device->largest_group = number(id, CL_DEVICE_MAX_WORK_GROUP_SIZE);
    for (device->group_size = GROUP_SIZE; device->group_size > device->largest_group;)
        device->group_size /= 2;
}

static bool divides_exactly(cl_device_id id)
{
    return number(id, CL_DEVICE_SINGLE_FP_CONFIG) & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
}

/* A device is listed only if it can give the same bits as the host. */
static bool is_usable(cl_device_id id)
{
    return number(id, CL_DEVICE_AVAILABLE) && number(id, CL_DEVICE_COMPILER_AVAILABLE) &&
           number(id, CL_DEVICE_ENDIAN_LITTLE) &&
           number(id, CL_DEVICE_MAX_WORK_GROUP_SIZE) >= LEAST_GROUP_SIZE &&
           (number(id, CL_DEVICE_SINGLE_FP_CONFIG) & CL_FP_DENORM) &&
           (divides_exactly(id) || number(id, CL_DEVICE_DOUBLE_FP_CONFIG));
}

static qrt_cl_device *find_or_create(cl_platform_id platform, cl_device_id id,
                                     cl_context apps_context, size_t index, size_t first)
{
    for (qrt_cl_device *device = live_devices; device; device = device->next)
        if (device->id == id && device->apps_context == apps_context &&
            device->base.index == index && qrt_refs_revive(&device->base.refs))
            return device;
    qrt_cl_device *device = qrt_calloc(1, sizeof *device);
    if (!device)
        return NULL;
    qrt_device_init(&device->base, &qrt_cl_device_ops, &qrt_opencl_backend);
    pthread_mutex_init(&device->lock, NULL);
    device->base.index = index;
    device->id = id;
    device->context = device->apps_context = apps_context;
    if (apps_context)
        clRetainContext(apps_context);
    device->divides_exactly = divides_exactly(id);
    /* Other compilers may abort on assembly that they do not know. */
    device->has_untried_assembly = number(id, CL_DEVICE_VENDOR_ID) == NVIDIA_VENDOR_ID;
    describe(device, platform, index - first);
    device->next = live_devices;
    return live_devices = device;
}

void qrt_cl_forget_device(const qrt_cl_device *device)
{
    if (!qrt_cl_usable())
        return;
    pthread_mutex_lock(&live_lock);
    qrt_cl_device **link = &live_devices;
    while (*link != device)
        link = &(*link)->next;
    *link = device->next;
    pthread_mutex_unlock(&live_lock);
}

typedef struct device_list {
    qrt_device **devices;
    size_t first, count, capacity;
} device_list;

/* Adds the platform's devices that are, or are not, the host's processor. */
static void add_devices(cl_platform_id platform, bool cpus, device_list *list)
{
    cl_device_id ids[MAX_PLATFORM_DEVICES];
    cl_uint found = 0;
    if (clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, MAX_PLATFORM_DEVICES, ids, &found) !=
        CL_SUCCESS)
        return;
    for (size_t i = 0; i < QRT_MIN(found, MAX_PLATFORM_DEVICES) && list->count < list->capacity;
         i++) {
        if (((number(ids[i], CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU) != 0) != cpus ||
            !is_usable(ids[i]))
            continue;
        qrt_cl_device *device = find_or_create(platform, ids[i], NULL, list->count, list->first);
        if (device)
            list->devices[list->count++] = &device->base;
    }
}

size_t qrt_opencl_discover(qrt_device **devices, size_t first, size_t capacity)
{
    if (!qrt_cl_usable())
        return first;
    started_in = qrt_fork_generation() + 1;
    pthread_mutex_lock(&live_lock);
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_uint found = 0;
    if (clGetPlatformIDs(MAX_PLATFORMS, platforms, &found) != CL_SUCCESS)
        found = 0;
    device_list list = {devices, first, first, capacity};
    for (int cpus = 0; cpus < 2; cpus++) /* GPUs come first. */
        for (size_t i = 0; i < QRT_MIN(found, MAX_PLATFORMS); i++)
            add_devices(platforms[i], cpus, &list);
    pthread_mutex_unlock(&live_lock);
    return list.count;
}

qrt_status qrt_opencl_adopt_context(void *native_context, qrt_device **devices, size_t *count,
                                    size_t capacity)
{
    QRT_TRY(qrt_opencl_check_process());
    started_in = qrt_fork_generation() + 1;
    cl_device_id ids[MAX_PLATFORM_DEVICES];
    size_t bytes = 0;
    const cl_int result =
        clGetContextInfo(native_context, CL_CONTEXT_DEVICES, sizeof ids, ids, &bytes);
    if (result != CL_SUCCESS)
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "opencl_context: clGetContextInfo failed with OpenCL error %d", result);
    const size_t first = *count;
    for (size_t i = 0; i < bytes / sizeof(cl_device_id) && *count < capacity; i++) {
        if (!is_usable(ids[i]))
            return qrt_fail(QRT_ERR_DEVICE,
                            "device %zu of opencl_context cannot give the host's bits: it needs a "
                            "compiler, float denormals, and exact division or doubles",
                            i);
        cl_platform_id platform = NULL;
        clGetDeviceInfo(ids[i], CL_DEVICE_PLATFORM, sizeof(cl_platform_id), &platform, NULL);
        pthread_mutex_lock(&live_lock);
        qrt_cl_device *device = find_or_create(platform, ids[i], native_context, *count, first);
        pthread_mutex_unlock(&live_lock);
        if (!device)
            return QRT_ERR_MEMORY;
        devices[(*count)++] = &device->base;
    }
    return QRT_OK;
}
