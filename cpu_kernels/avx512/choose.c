/* Chooses between the methods that only AVX-512 has and those of any VNNI. */
#include "cpu_kernels/avx2/winograd.h"
#include "cpu_kernels/avx512/methods.h"

/* Fewer rows would not repay a small layer's tiles. */
#define MIN_SMALL_LAYER_ROWS 28
/* For a few outputs, Winograd only repays its transforms past this many inputs, and its larger
 * weights past this many tiles. */
#define MAX_INDIRECT_INPUTS 16
#define MAX_INDIRECT_TILES 16

qrt_dense_choice qrt_dense_choose_avx512(const qrt_dense_args *a)
{
    const qrt_dense_choice usual = qrt_dense_choose_vnni(a);
    const qrt_dense_method *small = qrt_dense_small_layer_for(a);
    if (small && a->row_map) /* Another run of this shape may need every row. */
        return (qrt_dense_choice){usual.method, small};
    if (small && a->pixels >= MIN_SMALL_LAYER_ROWS)
        return (qrt_dense_choice){small, usual.method};
    const qrt_dense_method *indirect = qrt_dense_indirect_for(a);
    const bool transforms = usual.method != qrt_dense_choose_gemm(a).method;
    if (indirect && (!transforms || a->inputs <= MAX_INDIRECT_INPUTS ||
                     output_tile_count(a, 4) <= MAX_INDIRECT_TILES))
        return (qrt_dense_choice){indirect, NULL};
    return usual;
}
