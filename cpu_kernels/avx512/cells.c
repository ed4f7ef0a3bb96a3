/* The cells of recurrent layers at 512 bits. */
#define SIMD_AVX512
#include "cpu_kernels/vector/elementwise/cells.h"

void qrt_cell_avx512(const void *cell_args, size_t begin, size_t end)
{
    advance_cells(cell_args, begin, end);
}
