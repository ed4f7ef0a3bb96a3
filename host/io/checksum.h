/* A tensor's checksums: for each block of its bytes, the XXH3-64 in 16 hexadecimal digits. Blocks
 * let a reader verify a run of rows, or a large table on several threads. */
#ifndef QRT_IO_CHECKSUM_H
#define QRT_IO_CHECKSUM_H

#include "core/memory.h"

#include <stdio.h>
#include <string.h>
#include <xxhash.h>

#define QRT_BLOCK_BYTES ((size_t)4 << 20)
#define QRT_CHECKSUM_DIGITS 16

typedef struct qrt_checksum {
    char digits[QRT_CHECKSUM_DIGITS + 1];
} qrt_checksum;

static inline qrt_checksum qrt_checksum_of(XXH64_hash_t hash)
{
    qrt_checksum checksum;
    (void)snprintf(checksum.digits, sizeof checksum.digits, "%016" PRIx64, hash);
    return checksum;
}

static inline size_t qrt_checksums_length(uint64_t tensor_bytes)
{
    return qrt_ceil_div(tensor_bytes, QRT_BLOCK_BYTES) * QRT_CHECKSUM_DIGITS;
}

/* Where the digits for the block that holds byte `offset` start. */
static inline size_t qrt_checksum_position(uint64_t offset)
{
    return offset / QRT_BLOCK_BYTES * QRT_CHECKSUM_DIGITS;
}

#endif
