/* Which of a file's tensors become tables. */
#ifndef QRT_TOOLS_SELECTION_H
#define QRT_TOOLS_SELECTION_H

#include <qrt/file.h>

typedef struct selection {
    const qrt_file_tensor **tensors; /* Use free(). */
    size_t count;
} selection;

/* The named tensors, or with no names all that qualify, which it reports. Exits if there are none
 * or a name is wrong. */
selection select_tensors(const qrt_file *file, const char *path, const char *const *names,
                         size_t name_count);

#endif
