/* Linked into every test program, so that none reads or writes the user's cache, even when it is
 * run by hand. A test of the cache names a directory of its own. */
#include <stdlib.h>

__attribute__((constructor)) static void leave_the_users_cache_alone(void)
{
    setenv("QRT_CACHE_DIR", "off", 1);
}
