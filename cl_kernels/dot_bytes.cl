/* Adds the products of four uint8 and four int8. */
INLINE int dot_bytes(uint codes, uint weights, int sum)
{
#ifdef DP4A
    __asm__("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(codes), "r"(weights));
#else
    UNROLL
    for (int i = 0; i < 4; i++)
        sum += (int)(codes >> 8 * i & 255) * (as_int(weights << (24 - 8 * i)) >> 24);
#endif
    return sum;
}
