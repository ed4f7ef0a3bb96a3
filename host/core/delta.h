/* What a delta holds. */
#ifndef QRT_CORE_DELTA_H
#define QRT_CORE_DELTA_H

#include "core/table.h"

#include <qrt/delta.h>

struct qrt_delta {
    qrt_refs refs;
    qrt_delta_info info;
    int64_t *ids, *removed;
    qrt_table *rows;
    char name[];
};

/* Copies the name, and retains the rows. The caller fills in the ids and the removed keys, and
 * may still write the rows. */
qrt_status qrt_delta_alloc(const qrt_delta_info *info, qrt_delta **out);

#endif
