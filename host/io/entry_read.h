/* Reading a tensor's elements: row-major, in the host's byte order, and verified if possible. */
#ifndef QRT_IO_ENTRY_READ_H
#define QRT_IO_ENTRY_READ_H

#include "io/catalog.h"

/* Reads `bytes` from byte `begin` of the row-major tensor. Both are whole rows, within it. */
qrt_status qrt_entry_read(const qrt_entry *entry, uint64_t begin, void *to, size_t bytes);

qrt_status qrt_entry_verify(const qrt_entry *entry);

#endif
