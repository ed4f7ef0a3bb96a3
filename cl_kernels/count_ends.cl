/* Counts saturated codes: those of type CODES that equal either of `ends`. Work-items stride over
 * pieces of 16 codes, of which each row has `pieces`. Variants: -DCODES=6, -DCODES=7. */

#if CODES == I32
#define CODE int
#else
#define CODE char
#endif

KERNEL count_ends(__global const CODE *restrict codes, ulong first, ulong rows, ulong length,
                  ulong pitch, ulong pieces, int2 ends, __global uint *restrict records,
                  ulong first_record)
{
    const CODE low = (CODE)ends.x, high = (CODE)ends.y;
    uint found = 0;
    for (ulong piece = get_global_id(0); piece < rows * pieces; piece += get_global_size(0)) {
        const ulong row = quotient(piece, pieces), column = (piece - row * pieces) * 16;
        const ulong at = first + row * pitch + column;
        if (at % 16 == 0 && column + 16 <= length) {
            const JOIN(CODE, 16) x = *(__global const JOIN(CODE, 16) *)(codes + at);
            const JOIN(CODE, 16) hits = (x == low) | (x == high); /* -1 for each. */
            const JOIN(CODE, 4) sums = hits.lo.lo + hits.lo.hi + hits.hi.lo + hits.hi.hi;
            found += (uint) - (sums.x + sums.y + sums.z + sums.w);
        } else {
            for (ulong i = at; i < at + min(length - column, (ulong)16); i++)
                found += codes[i] == low || codes[i] == high;
        }
    }
    if (found && atomic_add(records + first_record, found) > UINT_MAX - found)
        atomic_inc(records + first_record + 1);
}
