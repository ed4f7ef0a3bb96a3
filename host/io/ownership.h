/* A file that replaces another must be open to the same users. */
#ifndef QRT_IO_OWNERSHIP_H
#define QRT_IO_OWNERSHIP_H

#include "io/errors.h"

#include <sys/stat.h>

/* Gives the open file the owner, group, mode, ACL and SELinux label of `old_path`, as far as this
 * user may. Fails if what cannot be kept would lock out a reader of the old file. */
qrt_status qrt_copy_ownership(const char *old_path, const struct stat *old, int descriptor);

#endif
