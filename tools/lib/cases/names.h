/* Ops and dtypes on a command line. A wrong name is a usage error that lists the right ones. */
#ifndef QRT_CASES_NAMES_H
#define QRT_CASES_NAMES_H

#include <qrt/dtype.h>

/* The op among the arguments that are not options, or NULL if there is none. */
const char *parse_op(int count, char *const *arguments);

qrt_dtype parse_dtype(const char *option, const char *text);

#endif
