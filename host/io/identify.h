/* Telling what a file is from its first bytes. */
#ifndef QRT_IO_IDENTIFY_H
#define QRT_IO_IDENTIFY_H

#include "io/source.h"

typedef enum qrt_container {
    QRT_CONTAINER_SAFETENSORS,
    QRT_CONTAINER_SHARD_INDEX,
    QRT_CONTAINER_NPY
} qrt_container;

/* For any other kind of file, the error says what it is and what to do. */
qrt_status qrt_identify(const qrt_source *source, qrt_container *out);

#endif
