/* qrt's own keys in safetensors metadata: the format version, the manifest and its checksum.
 * docs/file-formats.md is their specification. */
#ifndef QRT_IO_MANIFEST_H
#define QRT_IO_MANIFEST_H

#include "io/catalog.h"

bool qrt_manifest_owns_key(const char *key);

/* Gives 0 if `metadata`, which may be NULL, has none of our keys. Refuses a newer version. */
qrt_status qrt_manifest_version(const json_t *metadata, int *version);

/* Checks the manifest against the catalog's tensors, then adds their checksums and the tables. */
qrt_status qrt_manifest_parse(const json_t *metadata, qrt_catalog *catalog);

/* The metadata that describes a catalog, or NULL if memory ran out. */
json_t *qrt_manifest_metadata(const qrt_catalog *catalog);

#endif
