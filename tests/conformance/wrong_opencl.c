/* Wrong kernels for OpenCL: their source is edited on its way to the driver. */
#include "wrong.h"

#include <CL/cl.h>
#include <clblast_c.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

__typeof__(clCreateProgramWithSource) __real_clCreateProgramWithSource,
    __wrap_clCreateProgramWithSource;
__typeof__(clCreateBuffer) __real_clCreateBuffer, __wrap_clCreateBuffer;
/* The linker also wraps the shared library's reference, which a hidden function cannot serve. */
#pragma GCC visibility push(default)
__typeof__(CLBlastSgemmWithTempBuffer) __real_CLBlastSgemmWithTempBuffer,
    __wrap_CLBlastSgemmWithTempBuffer;
#pragma GCC visibility pop

/* The test of the last, partial vector in cl_kernels/channel_map.cl. */
static const char right_tail[] = "(j < left)", wrong_tail[] = "(j<= left)";

cl_program __wrap_clCreateProgramWithSource(cl_context context, cl_uint count, const char **strings,
                                            const size_t *lengths, cl_int *result)
{
    char *source = NULL;
    size_t size = 0;
    FILE *text = open_memstream(&source, &size);
    if (active_fault == OPENCL_ROUNDS_TWICE)
        (void)fputs("#undef fma\n#define fma(a, b, c) ((a) * (b) + (c))\n", text);
    for (cl_uint i = 0; i < count; i++)
        (void)fwrite(strings[i], 1, lengths && lengths[i] ? lengths[i] : strlen(strings[i]), text);
    (void)fclose(text);
    char *tail = strstr(source, right_tail);
    if (tail && active_fault == OPENCL_WRITES_PAST_THE_END)
        memcpy(tail, wrong_tail, sizeof wrong_tail - 1);
    cl_program program =
        __real_clCreateProgramWithSource(context, 1, (const char *[]){source}, &size, result);
    free(source);
    return program;
}

/* Room for the wrong kernel to overrun the buffers that have no guard bytes. */
cl_mem __wrap_clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void *host,
                             cl_int *result)
{
    return __real_clCreateBuffer(context, flags, host ? size : size + 64, host, result);
}

/* Sums that are off by about as much as a product in half precision would be. */
CLBlastStatusCode __wrap_CLBlastSgemmWithTempBuffer(
    CLBlastLayout layout, CLBlastTranspose a_form, CLBlastTranspose b_form, size_t m, size_t n,
    size_t k, float alpha, cl_mem a, size_t a_at, size_t a_pitch, cl_mem b, size_t b_at,
    size_t b_pitch, float beta, cl_mem c, size_t c_at, size_t c_pitch, cl_command_queue *queue,
    cl_event *event, cl_mem working)
{
    alpha *= active_fault == CLBLAST_LOSES_BITS ? 1 + 0x1p-11F : 1;
    return __real_CLBlastSgemmWithTempBuffer(layout, a_form, b_form, m, n, k, alpha, a, a_at,
                                             a_pitch, b, b_at, b_pitch, beta, c, c_at, c_pitch,
                                             queue, event, working);
}
