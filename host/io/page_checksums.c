#include "io/page_checksums.h"

size_t qrt_hash_pages(qrt_page_hasher *hasher, const uint8_t *data, size_t bytes,
                      uint32_t *checksums)
{
    size_t count = 0;
    while (bytes) {
        const size_t room = QRT_PAGE_BYTES - (hasher->hashed + hasher->lead) % QRT_PAGE_BYTES;
        const size_t taken = QRT_MIN(room, bytes);
        hasher->hashed += taken;
        if (taken == QRT_PAGE_BYTES) {
            checksums[count++] = qrt_page_checksum(data, taken);
        } else {
            memcpy(hasher->partial + hasher->partial_bytes, data, taken);
            hasher->partial_bytes += taken;
        }
        if (hasher->partial_bytes && (taken == room || hasher->hashed == hasher->tensor_bytes)) {
            checksums[count++] = qrt_page_checksum(hasher->partial, hasher->partial_bytes);
            hasher->partial_bytes = 0;
        }
        data += taken;
        bytes -= taken;
    }
    const uint64_t all = hasher->tensor_bytes;
    if (count && hasher->hashed == all &&
        qrt_page_count(all, hasher->lead) < qrt_stored_page_count(all))
        checksums[count++] = 0;
    return count;
}
