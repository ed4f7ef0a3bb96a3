/* Each ISA overrides the scalar kernels. This file is compiled without ISA flags. */
#include "backends/cpu/machine.h"
#include "core/memory.h"
#include "cpu_kernels/avx512/kernels.h"
#include "cpu_kernels/lines.h"
#include "cpu_kernels/microkernels.h"
#include "cpu_kernels/pointwise.h"

#include <string.h>

/* Within each architecture, later ISAs are faster. */
enum { SCALAR, AVX2, AVX2_ZEN, AVX_VNNI, AVX512_VNNI, NEON, NEON_DOT, NEON_I8MM, ISA_COUNT };

static const struct {
    const char *name, *needs;
} isas[ISA_COUNT] = {
    [SCALAR] = {"scalar", ""},
    [AVX2] = {"avx2", "AVX2, FMA or F16C"},
    [AVX2_ZEN] = {"avx2-zen", "AVX2, FMA or F16C"},
    [AVX_VNNI] = {"avx-vnni", "AVX-VNNI"},
    [AVX512_VNNI] = {"avx512-vnni", "AVX-512 F, BW, DQ, VL or VNNI"},
    [NEON] = {"neon", "AArch64's NEON"},
    [NEON_DOT] = {"neon-dot", "AArch64's dot products"},
    [NEON_I8MM] = {"neon-i8mm", "AArch64's int8 matrix extension"},
};

typedef struct processor {
    /* NULL for an ISA that the processor cannot run, and for the scalar one. */
    const qrt_microkernels *microkernels[ISA_COUNT];
    bool fast_denormals;
} processor;

#ifdef QRT_HAVE_AVX2
#include <cpuid.h>

#define ZEN3_FAMILY 0x19
#define AVX_VNNI_BIT (1u << 4) /* In EAX of CPUID leaf 7, subleaf 1. */

static bool has_avx512_vnni(void)
{
#ifdef QRT_EMULATE_AVX512
    return true;
#else
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
           __builtin_cpu_supports("avx512vnni");
#endif
}

static processor examine_processor(void)
{
    unsigned signature = 0, unused, features = 0, extensions = 0;
    __builtin_cpu_init();
    __get_cpuid(1, &signature, &unused, &features, &unused);
    __get_cpuid_count(7, 1, &extensions, &unused, &unused, &unused);
    processor p = {0};
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !(features & bit_F16C))
        return p;
    p.microkernels[AVX2] = p.microkernels[AVX2_ZEN] = &qrt_microkernels_avx2;
    if (extensions & AVX_VNNI_BIT)
        p.microkernels[AVX_VNNI] = &qrt_microkernels_avx_vnni;
    if (has_avx512_vnni())
        p.microkernels[AVX512_VNNI] = &qrt_microkernels_avx512_vnni;
    const unsigned family = (signature >> 8 & 0xF) + (signature >> 20 & 0xFF);
    p.fast_denormals = __builtin_cpu_is("amd") && family >= ZEN3_FAMILY;
    return p;
}

#elif defined(QRT_HAVE_NEON)
#include <sys/auxv.h>

static processor examine_processor(void)
{
    processor p = {.microkernels[NEON] = &qrt_microkernels_neon};
    if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP)
        p.microkernels[NEON_DOT] = &qrt_microkernels_neon_dot;
    if (p.microkernels[NEON_DOT] && getauxval(AT_HWCAP2) & HWCAP2_I8MM)
        p.microkernels[NEON_I8MM] = &qrt_microkernels_neon_i8mm;
    return p;
}
#else
static processor examine_processor(void)
{
    return (processor){0};
}
#endif

#if defined(QRT_HAVE_AVX2) || defined(QRT_HAVE_NEON)
static void override(qrt_kernels *kernels, const processor *p, int isa)
{
    const bool zen = isa == AVX2_ZEN || (isa != AVX2 && p->fast_denormals);
    kernels->microkernels = p->microkernels[isa];
    kernels->bags = zen ? qrt_bags_vector_zen : qrt_bags_vector;
    kernels->bmm = qrt_bmm_vector;
    kernels->quantize = qrt_quantize_vector;
    kernels->excess = qrt_excess_vector;
    kernels->dequantize = qrt_dequantize_vector;
    kernels->batch_norm = qrt_batch_norm_vector;
    kernels->choose_dense = qrt_dense_choose;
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
#ifdef QRT_HAVE_AVX2
    if (isa == AVX512_VNNI) {
        kernels->bags = zen ? qrt_bags_avx512_zen : qrt_bags_avx512;
        kernels->quantize = qrt_quantize_avx512;
        kernels->dequantize = qrt_dequantize_avx512;
        kernels->batch_norm = qrt_batch_norm_avx512;
        kernels->cast = qrt_cast_avx512;
        kernels->pack_rows = qrt_pack_rows_avx512;
        kernels->reduce = qrt_reduce_avx512;
        kernels->softmax = qrt_softmax_avx512;
        kernels->prepare_map = qrt_prepare_map_avx512;
        kernels->has_avx512 = true;
    }
#endif
}
#else
static void override(qrt_kernels *kernels, const processor *p, int isa)
{
    (void)kernels;
    (void)p;
    (void)isa;
}
#endif

/* Leaves the kernels as they are if the ISA's own fail their check. */
static qrt_status try_isa(const processor *p, int isa, qrt_kernels *kernels, bool *passed)
{
    qrt_kernels candidate = *kernels;
    override(&candidate, p, isa);
    *passed = true;
    if (isa > AVX2_ZEN)
        QRT_TRY(qrt_check_int8_kernels(&candidate, passed));
    if (*passed)
        *kernels = candidate;
    return QRT_OK;
}

static qrt_status choose_fastest(const processor *p, const char **name, qrt_kernels *kernels)
{
    int isa = ISA_COUNT;
    for (bool passed = false; !passed && --isa != SCALAR;)
        if (p->microkernels[isa] && (isa != AVX2_ZEN || p->fast_denormals))
            QRT_TRY(try_isa(p, isa, kernels, &passed));
    *name = isas[isa].name;
    return QRT_OK;
}

qrt_status qrt_choose_kernels(const char **name, qrt_kernels *kernels)
{
    const processor p = examine_processor();
    if (!*name)
        return choose_fastest(&p, name, kernels);
    int isa = SCALAR;
    while (strcmp(*name, isas[isa].name) != 0)
        if (++isa == ISA_COUNT)
            return qrt_fail(QRT_ERR_ARGUMENT,
                            "the ISA is \"%s\"; it must be scalar, avx2, avx2-zen, avx-vnni, "
                            "avx512-vnni, neon, neon-dot or neon-i8mm",
                            *name);
    *name = isas[isa].name;
    if (isa == SCALAR)
        return QRT_OK;
    if (!p.microkernels[isa])
        return qrt_fail(QRT_ERR_UNSUPPORTED, "the ISA is %s, but this processor lacks %s", *name,
                        isas[isa].needs);
    bool passed;
    QRT_TRY(try_isa(&p, isa, kernels, &passed));
    return passed ? QRT_OK
                  : qrt_fail(QRT_ERR_DEVICE,
                             "the ISA is %s, but on this processor its int8 kernels disagree with "
                             "the oracle",
                             *name);
}
