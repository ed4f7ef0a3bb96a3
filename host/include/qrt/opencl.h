/* Sharing memory with the app's own OpenCL code. Handles are void *, so no OpenCL header is needed.
 */
#ifndef QRT_OPENCL_H
#define QRT_OPENCL_H

#include <qrt/tensor.h>

QRT_BEGIN_DECLS

/* Borrows the cl_context of "opencl:N", and the in-order cl_command_queue that the stream uses. */
QRT_API qrt_status qrt_opencl_handles(qrt_stream *stream, const char *device, void **cl_context,
                                      void **cl_queue);

/* Waits, then has the stream use and retain the app's in-order cl_command_queue, which must belong
 * to the device and its context: see `qrt_context_params.opencl_context`. Timing and traces show
 * the device's commands only if the queue has profiling on. */
QRT_API qrt_status qrt_opencl_set_queue(qrt_stream *stream, const char *device, void *cl_queue);

/* Views and retains a cl_mem of the device's cl_context. Element [0, ..., 0] is at
 * `byte_offset`. */
QRT_API qrt_status qrt_opencl_wrap(qrt_stream *stream, const char *device,
                                   const qrt_tensor_params *params, void *cl_mem,
                                   size_t byte_offset, qrt_tensor **out);

/* Borrows the cl_mem behind a tensor on an OpenCL device. */
QRT_API qrt_status qrt_opencl_memory(const qrt_tensor *tensor, void **cl_mem, size_t *byte_offset);

QRT_END_DECLS

#endif
