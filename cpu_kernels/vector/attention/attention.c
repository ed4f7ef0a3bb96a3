/* Attention at 256 bits: twelve of the sixteen registers hold sums. */
#define BLOCK_VECTORS ((size_t)2)
#include "cpu_kernels/vector/attention/floats.h"
#include "cpu_kernels/vector/attention/int16.h"

void qrt_attention_vector(const qrt_attention_args *args)
{
    if (args->int16)
        attend_on_codes(args);
    else
        attend_on_floats(args);
}
