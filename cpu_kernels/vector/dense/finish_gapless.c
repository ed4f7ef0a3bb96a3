/* The epilogue for layers with few output channels, whose sums and outputs are contiguous. */
#include "cpu_kernels/vector/dense/parts.h"

#define COLUMNS ((size_t)32)
#define MAX_JOINED_COLUMNS 16

/* Neighbouring pixels are treated as one wide pixel with repeated alpha and beta, to fill
 * vectors. */
void qrt_dense_finish_gapless(const qrt_dense_args *a, qrt_sum_block block)
{
    const size_t columns = block.columns;
    const size_t joined = COLUMNS >> __builtin_ctzll(columns | COLUMNS), wide = joined * columns;
    if (columns <= MAX_JOINED_COLUMNS && columns == a->out_stride && block.width >= 2 * joined) {
        float alpha[MAX_JOINED_COLUMNS * COLUMNS], beta[MAX_JOINED_COLUMNS * COLUMNS];
        for (size_t i = 0; i < wide; i++) {
            alpha[i] = i < columns ? a->alpha[i] : alpha[i - columns];
            beta[i] = i < columns ? a->beta[i] : beta[i - columns];
        }
        const size_t skipped = block.first_pixel * columns * element_bytes(a->out_type);
        qrt_dense_args layer = *a;
        layer.y = (char *)a->y + skipped;
        layer.residual = a->residual ? (const char *)a->residual + skipped : NULL;
        layer.groups = 1;
        layer.outputs = layer.out_stride = wide;
        layer.pixels = block.width / joined;
        layer.alpha = alpha;
        layer.beta = beta;
        a->microkernels->finish(&layer, &(qrt_sum_block){.sums = block.sums,
                                                         .pixel_stride = wide,
                                                         .height = 1,
                                                         .width = layer.pixels,
                                                         .columns = wide});
        block.sums += layer.pixels * wide;
        block.first_pixel += layer.pixels * joined;
        block.width %= joined;
    }
    a->microkernels->finish(a, &block);
}
