/* Reading a tensor's elements: row-major, in the host's byte order, and verified if possible. */
#ifndef QRT_IO_ENTRY_READ_H
#define QRT_IO_ENTRY_READ_H

#include "io/catalog.h"

/* Reads `bytes` from byte `begin` of the row-major tensor. Both are whole rows, within it. */
qrt_status qrt_entry_read(const qrt_entry *entry, uint64_t begin, void *to, size_t bytes);

/* Verifies a copy or a mapping of the whole tensor, which is in a qrt file. */
qrt_status qrt_entry_verify_memory(const qrt_entry *entry, const uint8_t *data);

qrt_status qrt_entry_verify(const qrt_entry *entry);

/* Says that these bytes of the tensor are damaged, and returns QRT_ERR_FORMAT. */
qrt_status qrt_fail_checksum(const qrt_entry *entry, uint64_t start, size_t bytes);

#endif
