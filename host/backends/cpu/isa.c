/* Each ISA overrides the scalar kernels. This file is compiled without ISA flags. */
#include "backends/cpu/machine.h"
#include "core/memory.h"
#include "cpu_kernels/dense.h"
#include "cpu_kernels/lines.h"
#include "cpu_kernels/pointwise.h"

#include <string.h>

enum { SCALAR, AVX2, AVX2_ZEN };
static const char *const names[] = {"scalar", "avx2", "avx2-zen"};

#ifdef QRT_HAVE_AVX2
#include <cpuid.h>

#define ZEN3_FAMILY 0x19

static int fastest_isa(void)
{
    unsigned signature = 0, unused, features = 0;
    __builtin_cpu_init();
    __get_cpuid(1, &signature, &unused, &features, &unused);
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !(features & bit_F16C))
        return SCALAR;
    const unsigned family = (signature >> 8 & 0xF) + (signature >> 20 & 0xFF);
    return __builtin_cpu_is("amd") && family >= ZEN3_FAMILY ? AVX2_ZEN : AVX2;
}

static void override(qrt_kernels *kernels, int isa)
{
    if (isa == SCALAR)
        return;
    kernels->bags = isa == AVX2_ZEN ? qrt_bags_vector_zen : qrt_bags_vector;
    kernels->bmm = qrt_bmm_vector;
    kernels->quantize = qrt_quantize_vector;
    kernels->excess = qrt_excess_vector;
    kernels->dequantize = qrt_dequantize_vector;
    kernels->batch_norm = qrt_batch_norm_vector;
    kernels->choose_dense = qrt_dense_choose_avx2;
    kernels->cast = qrt_cast_vector;
    kernels->prepare_map = qrt_prepare_map_vector;
    kernels->map = qrt_map_vector;
    kernels->pool_scratch = qrt_pool_scratch_vector;
    kernels->pool = qrt_pool_vector;
    kernels->select = qrt_select_vector;
    kernels->join = qrt_join_vector;
    kernels->resize = qrt_resize_vector;
    kernels->reduce = qrt_reduce_vector;
    kernels->join_blocks = qrt_join_blocks_vector;
    kernels->cumsum = qrt_cumsum_vector;
    kernels->softmax = qrt_softmax_vector;
    kernels->layer_norm = qrt_layer_norm_vector;
    kernels->row_range = qrt_row_range_vector;
    kernels->pack_rows = qrt_pack_rows_vector;
    kernels->scale_channels = qrt_scale_channels_vector;
    kernels->value_range = qrt_value_range_vector;
    kernels->histogram = qrt_histogram_vector;
    kernels->count_ends = qrt_count_ends_vector;
}
#else
static int fastest_isa(void)
{
    return SCALAR;
}

static void override(qrt_kernels *kernels, int isa)
{
    (void)kernels;
    (void)isa;
}
#endif

qrt_status qrt_choose_kernels(const char **isa, qrt_kernels *kernels)
{
    const int fastest = fastest_isa();
    int chosen = *isa ? SCALAR : fastest;
    while (*isa && strcmp(*isa, names[chosen]) != 0)
        if (++chosen == (int)QRT_COUNTOF(names))
            return qrt_fail(QRT_ERR_ARGUMENT,
                            "the ISA is \"%s\"; it must be scalar, avx2 or avx2-zen", *isa);
    if (chosen != SCALAR && fastest == SCALAR)
        return qrt_fail(QRT_ERR_UNSUPPORTED,
                        "the ISA is %s, but this processor lacks AVX2, FMA or F16C", *isa);
    override(kernels, chosen);
    *isa = names[chosen];
    return QRT_OK;
}
