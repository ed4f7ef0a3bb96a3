/* Finds the OpenCL devices, and reads what placement and the kernels need to know of them. */
#include "backends/opencl/opencl.h"

#include <stdio.h>
#include <string.h>

#define MAX_PLATFORMS 16
#define MAX_PLATFORM_DEVICES 64
#define GROUP_SIZE 128
#define MIN_GROUP_SIZE 8
/* ROCm refuses 2^32 work-items, and other drivers compute their ids in an int. */
#define LAUNCH_ITEMS ((size_t)1 << 30)

/* The devices that anything still holds. The lock also keeps two threads from starting the drivers
 * at once, which makes some give wrong answers. */
static qrt_cl_device *live_devices;
static pthread_mutex_t live_lock = PTHREAD_MUTEX_INITIALIZER;

/* A property that cannot be read is zero. Integers narrower than 64 bits fill the low bytes. */
static uint64_t number(cl_device_id id, cl_device_info property)
{
    uint64_t value = 0;
    clGetDeviceInfo(id, property, sizeof value, &value, NULL);
    return value;
}

/* A GPU's three default rates apply only until they are measured. */
static qrt_costs default_costs(const qrt_device_info *info, bool shares_host_memory)
{
    if (info->kind == QRT_DEVICE_CPU)
        return (qrt_costs){sizeof(qrt_costs), 50e-6, 20e-6, 8e9, 1e9, 5e6, 0.2e9};
    qrt_costs costs = qrt_typical_gpu_costs;
    if (shares_host_memory) {
        costs.memory_bytes_per_second = 25e9;
        costs.rows_per_second = 100e6;
        costs.values_per_second = 20e9;
    }
    return costs;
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
    base->lacks_float64 = !number(id, CL_DEVICE_DOUBLE_FP_CONFIG);
    device->launch_items = LAUNCH_ITEMS;
    device->largest_group = number(id, CL_DEVICE_MAX_WORK_GROUP_SIZE);
    for (device->group_size = GROUP_SIZE; device->group_size > device->largest_group;)
        device->group_size /= 2;
}

/* Why the device cannot give the same bits as the host, or NULL if it can. */
static const char *obstacle_of(cl_device_id id)
{
    if (!number(id, CL_DEVICE_AVAILABLE))
        return "its driver says that it is not available";
    if (!number(id, CL_DEVICE_COMPILER_AVAILABLE))
        return "its driver has no compiler";
    if (!number(id, CL_DEVICE_ENDIAN_LITTLE))
        return "it is big-endian";
    if (number(id, CL_DEVICE_MAX_WORK_GROUP_SIZE) < MIN_GROUP_SIZE)
        return "its work-groups hold fewer than 8 work-items";
    if (!(number(id, CL_DEVICE_SINGLE_FP_CONFIG) & CL_FP_DENORM))
        return "its driver flushes float32 denormals, so its results would differ from the CPU's";
    return NULL;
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
    device->divides_exactly =
        number(id, CL_DEVICE_SINGLE_FP_CONFIG) & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
    device->vendor = (uint32_t)number(id, CL_DEVICE_VENDOR_ID);
    /* Other compilers may abort on assembly that they do not know. */
    device->has_untried_assembly = device->vendor == QRT_CL_NVIDIA;
    describe(device, platform, index - first);
    device->next = live_devices;
    return live_devices = device;
}

void qrt_cl_forget_device(const qrt_cl_device *device)
{
    if (qrt_cl_is_forked())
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
    qrt_text *skipped;
    bool has_nvidia;
} device_list;

static void skip(device_list *list, cl_platform_id platform, cl_device_id id, const char *obstacle)
{
    char hardware[256] = "", platform_name[120] = "";
    clGetDeviceInfo(id, CL_DEVICE_NAME, sizeof hardware, hardware, NULL);
    clGetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof platform_name, platform_name, NULL);
    qrt_text_add(list->skipped, "%s (%s) is skipped: %s\n", hardware, platform_name, obstacle);
}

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
        if (((number(ids[i], CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU) != 0) != cpus)
            continue;
        list->has_nvidia |= number(ids[i], CL_DEVICE_VENDOR_ID) == QRT_CL_NVIDIA;
        const char *obstacle = obstacle_of(ids[i]);
        if (obstacle) {
            skip(list, platform, ids[i], obstacle);
            continue;
        }
        qrt_cl_device *device = find_or_create(platform, ids[i], NULL, list->count, list->first);
        if (device)
            list->devices[list->count++] = &device->base;
    }
}

size_t qrt_opencl_discover(qrt_device **devices, size_t first, size_t capacity, qrt_text *skipped)
{
    if (qrt_cl_enter_driver() != QRT_OK)
        return first;
    pthread_mutex_lock(&live_lock);
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_uint found = 0;
    if (clGetPlatformIDs(MAX_PLATFORMS, platforms, &found) != CL_SUCCESS)
        found = 0;
    device_list list = {devices, first, first, capacity, skipped, false};
    for (int cpus = 0; cpus < 2; cpus++) /* GPUs come first. */
        for (size_t i = 0; i < QRT_MIN(found, MAX_PLATFORMS); i++)
            add_devices(platforms[i], cpus, &list);
    if (!list.has_nvidia)
        qrt_cl_explain_missing_nvidia(skipped);
    pthread_mutex_unlock(&live_lock);
    qrt_cl_leave_driver();
    return list.count;
}

qrt_status qrt_opencl_adopt_context(void *native_context, qrt_device **devices, size_t *count,
                                    size_t capacity)
{
    QRT_TRY(qrt_cl_enter_driver());
    cl_device_id ids[MAX_PLATFORM_DEVICES];
    size_t bytes = 0;
    const cl_int result =
        clGetContextInfo(native_context, CL_CONTEXT_DEVICES, sizeof ids, ids, &bytes);
    qrt_cl_leave_driver();
    if (result != CL_SUCCESS)
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "opencl_context: clGetContextInfo failed with OpenCL error %d", result);
    const size_t first = *count;
    for (size_t i = 0; i < bytes / sizeof(cl_device_id) && *count < capacity; i++) {
        const char *obstacle = obstacle_of(ids[i]);
        if (obstacle)
            return qrt_fail(QRT_ERR_DEVICE, "device %zu of opencl_context cannot be used: %s", i,
                            obstacle);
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
