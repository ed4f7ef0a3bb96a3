/* The cells of recurrent layers at 256 bits. */
#include "cpu_kernels/vector/elementwise/cells.h"

void qrt_cell_vector(const void *cell_args, size_t begin, size_t end)
{
    advance_cells(cell_args, begin, end);
}
