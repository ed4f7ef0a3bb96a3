/* Attention at 512 bits: 24 of the 32 registers hold sums. */
#define SIMD_AVX512
#define BLOCK_VECTORS ((size_t)4)
#include "cpu_kernels/vector/attention/floats.h"
#include "cpu_kernels/vector/attention/int16.h"

void qrt_attention_avx512(const qrt_attention_args *args)
{
    if (args->int16)
        attend_on_codes(args);
    else
        attend_on_floats(args);
}
