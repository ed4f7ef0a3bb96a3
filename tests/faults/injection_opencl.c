#include "injection.h"

#include <CL/cl.h>

static void *refuse(cl_int *result)
{
    *result = CL_OUT_OF_HOST_MEMORY;
    return NULL;
}

WRAP(cl_mem, clCreateBuffer, cl_context context, cl_mem_flags flags, size_t bytes, void *initial,
     cl_int *result)
{
    if (is_due("clCreateBuffer"))
        return refuse(result);
    faults.live++;
    return real_clCreateBuffer(context, flags, bytes, initial, result);
}

WRAP(cl_int, clRetainMemObject, cl_mem memory)
{
    faults.live++;
    return real_clRetainMemObject(memory);
}

WRAP(cl_int, clReleaseMemObject, cl_mem memory)
{
    faults.live--;
    return real_clReleaseMemObject(memory);
}

WRAP(cl_command_queue, clCreateCommandQueue, cl_context context, cl_device_id device,
     cl_command_queue_properties properties, cl_int *result)
{
    return is_due("clCreateCommandQueue")
               ? refuse(result)
               : real_clCreateCommandQueue(context, device, properties, result);
}

WRAP(cl_kernel, clCreateKernel, cl_program program, const char *name, cl_int *result)
{
    return is_due("clCreateKernel") ? refuse(result) : real_clCreateKernel(program, name, result);
}

/* GPU drivers allocate a buffer when it is first used, so they report a full device here. */
#define WRAP_TRANSFER(name, host_memory)                                                           \
    WRAP(cl_int, name, cl_command_queue queue, cl_mem memory, cl_bool blocks, size_t offset,       \
         size_t bytes, host_memory data, cl_uint waits, const cl_event *list, cl_event *event)     \
    {                                                                                              \
        return is_due(#name)                                                                       \
                   ? CL_MEM_OBJECT_ALLOCATION_FAILURE                                              \
                   : real_##name(queue, memory, blocks, offset, bytes, data, waits, list, event);  \
    }
WRAP_TRANSFER(clEnqueueWriteBuffer, const void *)
WRAP_TRANSFER(clEnqueueReadBuffer, void *)

WRAP(cl_int, clEnqueueNDRangeKernel, cl_command_queue queue, cl_kernel kernel, cl_uint rank,
     const size_t *offset, const size_t *global, const size_t *local, cl_uint waits,
     const cl_event *list, cl_event *event)
{
    if (is_due("clEnqueueNDRangeKernel"))
        return CL_MEM_OBJECT_ALLOCATION_FAILURE;
    return real_clEnqueueNDRangeKernel(queue, kernel, rank, offset, global, local, waits, list,
                                       event);
}

WRAP(cl_int, clFinish, cl_command_queue queue)
{
    const cl_int result = real_clFinish(queue);
    return is_due("clFinish") ? CL_OUT_OF_HOST_MEMORY : result;
}
