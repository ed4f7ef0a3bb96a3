/* A hit packs a score and a row's index so that a better hit is a greater number: by score, with
 * NaN as the greatest, and then by lower index. 0 is no hit. The host and OpenCL compile this. */
#ifndef QRT_CL_KERNELS_HITS_H
#define QRT_CL_KERNELS_HITS_H

#define QRT_SIGN_BIT 0x80000000u
#define QRT_INFINITY_BITS 0x7F800000u

static inline uint64_t qrt_make_hit(uint32_t score_bits, uint32_t index)
{
    const uint32_t rank = (score_bits & ~QRT_SIGN_BIT) > QRT_INFINITY_BITS ? ~0u
                          : score_bits & QRT_SIGN_BIT                      ? ~score_bits
                                                      : score_bits | QRT_SIGN_BIT;
    return (uint64_t)rank << 32 | ~index;
}

static inline uint32_t qrt_score_bits_of_hit(uint64_t hit)
{
    const uint32_t rank = (uint32_t)(hit >> 32);
    return !hit                  ? QRT_INFINITY_BITS | QRT_SIGN_BIT
           : rank & QRT_SIGN_BIT ? rank & ~QRT_SIGN_BIT
                                 : ~rank;
}

/* No hit has an index that is past any table. */
static inline uint32_t qrt_index_of_hit(uint64_t hit)
{
    return ~(uint32_t)hit;
}

#endif
