/* Debian builds libjansson.a for programs, so its one mention of stdin cannot be linked into a
 * shared library. Our copy points here instead. It only names the source in a parse error. */
#include <stdio.h>

FILE *qrt_jansson_stdin;
