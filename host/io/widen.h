/* Reads the integer types that files may hold and tensors may not: int16, uint16, uint32, uint64.
 */
#ifndef QRT_IO_WIDEN_H
#define QRT_IO_WIDEN_H

#include "io/catalog.h"

bool qrt_can_widen(const qrt_file_tensor *stored);

/* Gives a new int64 host tensor. */
qrt_status qrt_read_widened(const qrt_file_tensor *stored, qrt_tensor **out);

#endif
