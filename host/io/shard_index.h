/* The JSON file that says which safetensors shard holds each tensor of a large model. */
#ifndef QRT_IO_SHARD_INDEX_H
#define QRT_IO_SHARD_INDEX_H

#include "io/catalog.h"

typedef struct qrt_shard {
    const char *name; /* As the index spells it. */
    qrt_source source;
    qrt_catalog catalog;
} qrt_shard;

/* Opens every shard into `shards`, and lists their tensors in `catalog`. Close the shards even on
 * failure, before clearing the catalog. */
qrt_status qrt_shard_index_parse(const qrt_source *source, qrt_catalog *catalog,
                                 qrt_named_list *shards);

void qrt_shards_close(qrt_named_list *shards);

#endif
