/* The limits of an OpenCL device's memory, timed by the device's own clock. */
#include "limits/device.h"

#include <CL/cl.h>
#include <stdbool.h>
#include <stdlib.h>

/* The arena holds bytes of 1, so no sum is 0 and the store never happens. A row is described by its
 * place in the arena, in the low 40 bits, and by its length less one. */
static const char source[] =
    "kernel void copy(global uint4 *arena, ulong count)\n"
    "{\n"
    "    const size_t i = get_global_id(0);\n"
    "    if (i < count)\n"
    "        arena[count + i] = arena[i];\n"
    "}\n"
    "kernel void read(global uint4 *arena, ulong count)\n"
    "{\n"
    "    const size_t size = get_local_size(0);\n"
    "    const ulong first = get_group_id(0) * size * 4 + get_local_id(0);\n"
    "    uint4 sum = 0;\n"
    "    for (int i = 0; i < 4; i++)\n"
    "        sum |= arena[min(first + i * size, count - 1)];\n"
    "    if (!(sum.x | sum.y | sum.z | sum.w))\n"
    "        arena[0] = sum;\n"
    "}\n"
    "static void touch(global uchar *arena, ulong count, global const ulong *rows, uint shift,\n"
    "                  uint step, uint span, const int in_flight)\n"
    "{\n"
    "    const ulong first = (get_global_id(0) >> shift) * in_flight;\n"
    "    const uint lane = get_global_id(0) & ((1 << shift) - 1);\n"
    "    uchar sum = 0;\n"
    "    for (uint at = lane * step; at < span; at += step << shift) {\n"
    "#pragma unroll\n"
    "        for (int r = 0; r < in_flight; r++) {\n"
    "            const ulong row = rows[min(first + r, count - 1)];\n"
    "            sum |= arena[(row & 0xffffffffff) + min(at, (uint)(row >> 40))];\n"
    "        }\n"
    "    }\n"
    "    if (!sum && lane * step < span)\n"
    "        arena[0] = sum;\n"
    "}\n"
    "#define TOUCH(n) kernel void touch##n(global uchar *arena, ulong count, \\\n"
    "    global const ulong *rows, uint shift, uint step, uint span) \\\n"
    "    { touch(arena, count, rows, shift, step, span, n); }\n"
    "TOUCH(1) TOUCH(4) TOUCH(16)\n";

enum { COPY, READ, FIRST_TOUCH, KERNELS = FIRST_TOUCH + 3 };
enum { GROUP_SIZE = 256, VECTOR_BYTES = 16, PLACE_BITS = 40, LENGTH_BITS = 24 };

static const struct {
    const char *name;
    size_t per_item; /* Vectors or rows that one work-item takes. */
} kernel_kinds[KERNELS] = {{"copy", 1}, {"read", 4}, {"touch1", 1}, {"touch4", 4}, {"touch16", 16}};

typedef struct opencl_limits {
    qrt_limits base;
    cl_context context;
    cl_device_id device;
    bool is_cpu;
    cl_command_queue queue; /* Ours, since the caller's may not record times. */
    cl_program program;
    cl_kernel kernels[KERNELS];
    cl_mem arena;
    size_t capacity;
} opencl_limits;

static void drop_arena(opencl_limits *cl)
{
    if (cl->arena)
        clReleaseMemObject(cl->arena);
    cl->arena = NULL;
    cl->capacity = 0;
}

static bool reserve(opencl_limits *cl, size_t vectors)
{
    const size_t bytes = vectors * VECTOR_BYTES;
    if (bytes <= cl->capacity)
        return true;
    drop_arena(cl);
    const cl_uint ones = 0x01010101;
    cl->arena = clCreateBuffer(cl->context, CL_MEM_READ_WRITE, bytes, NULL, NULL);
    if (!cl->arena ||
        clEnqueueFillBuffer(cl->queue, cl->arena, &ones, sizeof ones, 0, bytes, 0, NULL, NULL) ||
        clFinish(cl->queue))
        return false;
    cl->capacity = bytes;
    return true;
}

static size_t divide_up(size_t count, size_t unit)
{
    return (count + unit - 1) / unit;
}

/* Runs a kernel over `count` vectors or rows, with `lanes` work-items on each. */
static double run(opencl_limits *cl, int kind, cl_ulong count, size_t lanes)
{
    cl_kernel kernel = cl->kernels[kind];
    size_t local = 0;
    if (clGetKernelWorkGroupInfo(kernel, cl->device, CL_KERNEL_WORK_GROUP_SIZE, sizeof local,
                                 &local, NULL))
        return CANNOT_MEASURE;
    local = local < GROUP_SIZE ? local : GROUP_SIZE;
    const size_t items = divide_up(count, kernel_kinds[kind].per_item) * lanes;
    const size_t global = divide_up(items, local) * local;
    cl_event event = NULL;
    if (clSetKernelArg(kernel, 0, sizeof(cl_mem), (const void *)&cl->arena) ||
        clSetKernelArg(kernel, 1, sizeof count, &count) ||
        clEnqueueNDRangeKernel(cl->queue, kernel, 1, NULL, &global, &local, 0, NULL, &event))
        return CANNOT_MEASURE;
    cl_ulong begin = 0, end = 0;
    const bool failed =
        clWaitForEvents(1, &event) ||
        clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_START, sizeof begin, &begin, NULL) ||
        clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL);
    clReleaseEvent(event);
    return failed ? CANNOT_MEASURE : 1e-9 * (double)(end - begin);
}

static double opencl_copy(qrt_limits *limits, size_t bytes)
{
    opencl_limits *cl = (opencl_limits *)limits;
    const size_t vectors = divide_up(bytes, VECTOR_BYTES);
    return reserve(cl, 2 * vectors) ? run(cl, COPY, vectors, 1) : CANNOT_MEASURE;
}

static double opencl_read(qrt_limits *limits, size_t bytes)
{
    opencl_limits *cl = (opencl_limits *)limits;
    const size_t vectors = divide_up(bytes, VECTOR_BYTES);
    return reserve(cl, vectors) ? run(cl, READ, vectors, 1) : CANNOT_MEASURE;
}

/* Lays the tables end to end, a shared one once, and describes each indexed row. Returns the
 * arena's size in bytes. */
static size_t describe_rows(const qrt_limits_lookup *lookups, size_t count, size_t *places,
                            cl_ulong *rows)
{
    size_t end = 0;
    for (size_t t = 0; t < count; t++) {
        const qrt_limits_lookup *lookup = &lookups[t];
        size_t first = 0;
        while (lookups[first].rows != lookup->rows)
            first++;
        places[t] = first < t ? places[first] : end;
        if (first == t)
            end += divide_up(lookup->row_count * lookup->row_bytes, 128) * 128;
        for (size_t i = 0; i < lookup->index_count; i++)
            *rows++ = (places[t] + row_offset(lookup, i)) | (lookup->row_bytes - 1) << PLACE_BITS;
    }
    return end;
}

static double touch_rows(opencl_limits *cl, int kind, cl_ulong *rows, size_t count, size_t widest)
{
    /* A GPU fetches 32-byte sectors, and is fastest when neighbouring work-items share a row. */
    const cl_uint step = cl->is_cpu ? 64 : 32;
    const cl_uint span = (cl_uint)widest - 1 + step;
    cl_uint shift = 0;
    while (!cl->is_cpu && shift < 5 && step << shift < span)
        shift++;
    cl_mem buffer = clCreateBuffer(cl->context, CL_MEM_READ_ONLY, count * sizeof *rows, NULL, NULL);
    if (!buffer)
        return CANNOT_MEASURE;
    cl_kernel kernel = cl->kernels[kind];
    const bool failed = clEnqueueWriteBuffer(cl->queue, buffer, CL_TRUE, 0, count * sizeof *rows,
                                             rows, 0, NULL, NULL) ||
                        clSetKernelArg(kernel, 2, sizeof(cl_mem), (const void *)&buffer) ||
                        clSetKernelArg(kernel, 3, sizeof shift, &shift) ||
                        clSetKernelArg(kernel, 4, sizeof step, &step) ||
                        clSetKernelArg(kernel, 5, sizeof span, &span);
    const double seconds = failed ? CANNOT_MEASURE : run(cl, kind, count, (size_t)1 << shift);
    clReleaseMemObject(buffer);
    return seconds;
}

static double opencl_touch(qrt_limits *limits, const qrt_limits_lookup *lookups, size_t count,
                           int variant)
{
    opencl_limits *cl = (opencl_limits *)limits;
    size_t row_count = 0, widest = 0;
    for (size_t t = 0; t < count; t++) {
        row_count += lookups[t].index_count;
        widest = lookups[t].row_bytes > widest ? lookups[t].row_bytes : widest;
    }
    if (!row_count || widest >> LENGTH_BITS)
        return CANNOT_MEASURE;
    size_t *places = calloc(count, sizeof *places);
    cl_ulong *rows = calloc(row_count, sizeof *rows);
    double seconds = CANNOT_MEASURE;
    if (places && rows) {
        const size_t bytes = describe_rows(lookups, count, places, rows);
        if (!(bytes >> PLACE_BITS) && reserve(cl, bytes / VECTOR_BYTES))
            seconds = touch_rows(cl, FIRST_TOUCH + variant, rows, row_count, widest);
    }
    free(rows);
    free(places);
    return seconds;
}

static void opencl_release(qrt_limits *limits)
{
    opencl_limits *cl = (opencl_limits *)limits;
    drop_arena(cl);
    for (int kind = 0; kind < KERNELS && cl->kernels[kind]; kind++)
        clReleaseKernel(cl->kernels[kind]);
    if (cl->program)
        clReleaseProgram(cl->program);
    if (cl->queue)
        clReleaseCommandQueue(cl->queue);
    free(cl);
}

static bool start(opencl_limits *cl, cl_command_queue queue)
{
    cl_device_type type = 0;
    if (clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof(cl_context), (void *)&cl->context,
                              NULL) ||
        clGetCommandQueueInfo(queue, CL_QUEUE_DEVICE, sizeof(cl_device_id), (void *)&cl->device,
                              NULL) ||
        clGetDeviceInfo(cl->device, CL_DEVICE_TYPE, sizeof type, &type, NULL))
        return false;
    cl->is_cpu = !(type & CL_DEVICE_TYPE_GPU);
    cl->queue = clCreateCommandQueue(cl->context, cl->device, CL_QUEUE_PROFILING_ENABLE, NULL);
    cl->program = clCreateProgramWithSource(cl->context, 1, (const char *[]){source}, NULL, NULL);
    if (!cl->queue || !cl->program || clBuildProgram(cl->program, 1, &cl->device, "", NULL, NULL))
        return false;
    for (int kind = 0; kind < KERNELS; kind++) {
        cl->kernels[kind] = clCreateKernel(cl->program, kernel_kinds[kind].name, NULL);
        if (!cl->kernels[kind])
            return false;
    }
    return true;
}

qrt_limits *qrt_limits_on_opencl(void *cl_queue)
{
    opencl_limits *cl = calloc(1, sizeof *cl);
    if (!cl)
        return NULL;
    cl->base = (qrt_limits){opencl_copy,    opencl_read,           opencl_touch,
                            opencl_release, KERNELS - FIRST_TOUCH, NULL};
    if (start(cl, cl_queue))
        return &cl->base;
    opencl_release(&cl->base);
    return NULL;
}
