/* Debian builds libjansson.a for programs, so its one mention of stdin cannot be linked into a
 * shared library. The linker points it here. It only names the source in a parse error. */
#include <stdio.h>

FILE *__wrap_stdin;
