/* The safetensors container: a header length, a JSON header, then the tensors without gaps. */
#ifndef QRT_IO_SAFETENSORS_H
#define QRT_IO_SAFETENSORS_H

#include "io/catalog.h"

#define QRT_SAFETENSORS_METADATA "__metadata__"

/* Also checks and reads qrt's own metadata, if the file has any. */
qrt_status qrt_safetensors_parse(const qrt_source *source, qrt_catalog *catalog);

/* Gives each tensor its offset, as a multiple of its element's size. */
qrt_status qrt_safetensors_lay_out(qrt_catalog *catalog, uint64_t *data_bytes);

/* All that comes before the data. Its size does not depend on the checksums' values. Use free(),
 * even on failure. */
qrt_status qrt_safetensors_header(const qrt_catalog *catalog, char **out, size_t *bytes);

#endif
