/* Checksums of a large table's rows, one for each 4 KiB page, so that a reader can verify a row
 * without its whole block. They are an int32 tensor of the file. */
#ifndef QRT_IO_PAGE_CHECKSUMS_H
#define QRT_IO_PAGE_CHECKSUMS_H

#include "io/checksum.h"

#define QRT_PAGE_BYTES ((size_t)4096)

/* The first page is `lead` bytes short, so that the others are pages of the file too. */
static inline size_t qrt_page_count(uint64_t tensor_bytes, size_t lead)
{
    return qrt_ceil_div(tensor_bytes + lead, QRT_PAGE_BYTES);
}

/* The tensor of checksums has room for any lead, and ends with a 0 if that is not needed. */
static inline size_t qrt_stored_page_count(uint64_t tensor_bytes)
{
    return qrt_page_count(tensor_bytes, QRT_PAGE_BYTES - 1);
}

static inline uint32_t qrt_page_checksum(const void *page, size_t bytes)
{
    return (uint32_t)XXH3_64bits(page, bytes);
}

/* Takes a tensor's bytes in order, in pieces of any size. The rest starts as zeros. */
typedef struct qrt_page_hasher {
    uint64_t tensor_bytes;
    size_t lead;
    uint64_t hashed;
    size_t partial_bytes;
    uint8_t partial[QRT_PAGE_BYTES];
} qrt_page_hasher;

/* Writes the checksums of the pages that these bytes complete, and returns how many: at most three
 * more than the whole pages in `bytes`. */
size_t qrt_hash_pages(qrt_page_hasher *hasher, const uint8_t *data, size_t bytes,
                      uint32_t *checksums);

#endif
