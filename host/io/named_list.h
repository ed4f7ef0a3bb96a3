/* Items in the order they came, also found by name in constant time. */
#ifndef QRT_IO_NAMED_LIST_H
#define QRT_IO_NAMED_LIST_H

#include "io/json.h"

/* Starts zeroed. Each item begins with its `const char *` name; the list owns neither. */
typedef struct qrt_named_list {
    void **items;
    size_t count, capacity;
    json_t *positions;
} qrt_named_list;

void qrt_named_list_clear(qrt_named_list *list);

/* Refuses a repeated name. `noun`, such as "table", is for the messages. */
qrt_status qrt_named_list_add(qrt_named_list *list, void *item, const char *noun);

/* NULL if there is none. */
void *qrt_named_list_at(const qrt_named_list *list, size_t index);
void *qrt_named_list_get(const qrt_named_list *list, const char *name);

/* The item of that name, or the only item if `name` is NULL. Otherwise NULL, with a message that
 * lists the names, for the caller to return QRT_ERR_ARGUMENT. */
void *qrt_named_list_choose(const qrt_named_list *list, const char *name, const char *noun);

#endif
