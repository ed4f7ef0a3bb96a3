/* Attention at 256 bits: twelve of the sixteen registers hold sums. */
#define BLOCK_VECTORS ((size_t)2)
#include "cpu_kernels/vector/attention/blocks.h"

void qrt_attention_vector(const qrt_attention_args *args)
{
    attend(args);
}
