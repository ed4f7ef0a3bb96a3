/* Finds a table's rows among a launch's buffers. INDIRECT says whether any table spans buffers,
 * and PATCHED whether an update has patched rows of any. */

typedef __global const uchar *restrict bytes;
/* For parameters of inlined functions: Oclgrind cannot run what `restrict` leaves of them. */
typedef __global const uchar *any_bytes;

#define BUFFERS(prefix)                                                                            \
    prefix b0, prefix b1, prefix b2, prefix b3, prefix b4, prefix b5, prefix b6, prefix b7,        \
        prefix b8, prefix b9, prefix b10, prefix b11, prefix b12, prefix b13, prefix b14,          \
        prefix b15

/* Selects, since an array of pointers would leave the registers. */
#define PICK_OF_4(i, a, b, c, d) ((i)&2 ? ((i)&1 ? d : c) : ((i)&1 ? b : a))

INLINE __global const uchar *buffer_at(uint i, BUFFERS(any_bytes))
{
    return PICK_OF_4(i >> 2, PICK_OF_4(i, b0, b1, b2, b3), PICK_OF_4(i, b4, b5, b6, b7),
                     PICK_OF_4(i, b8, b9, b10, b11), PICK_OF_4(i, b12, b13, b14, b15));
}

INLINE __global const uchar *place_at(qrt_cl_places places, uint place, uint stride,
                                      BUFFERS(any_bytes))
{
    const uint segment = INDIRECT ? place >> places.shift : 0;
    return buffer_at(places.first_buffer + segment, BUFFERS()) + places.offset +
           (ulong)(place - (segment << places.shift)) * stride;
}

INLINE __global const uchar *row_at(qrt_cl_rows rows, uint row, uint stride, BUFFERS(any_bytes))
{
    qrt_cl_places places = rows.home;
    if (PATCHED && rows.is_patched) {
        __global const uint *directory =
            (__global const uint *)buffer_at(rows.directory, BUFFERS());
        const uint2 entry = ((__global const uint2 *)directory)[row / 32];
        const uint bit = 1u << row % 32;
        if (entry.x & bit) {
            row = directory[entry.y + popcount(entry.x & (bit - 1))];
            places = rows.log;
        }
    }
    return place_at(places, row, stride, BUFFERS());
}
