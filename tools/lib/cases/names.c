#include "cases/names.h"

#include "cases/case.h"
#include "common/cli.h"

#define MAX_NAMES 128

const char *parse_op(int count, char *const *arguments)
{
    if (count > 1)
        cli_usage_error("'%s' is one argument too many", arguments[1]);
    if (count < 1)
        return NULL;
    const char *names[MAX_NAMES + 1] = {0};
    for (size_t i = 0; i < MAX_NAMES && case_generator_get(i); i++)
        names[i] = case_generator_get(i)->op;
    return names[cli_parse_choice("OP", arguments[0], names)];
}

qrt_dtype parse_dtype(const char *option, const char *text)
{
    const char *names[MAX_NAMES + 1] = {0};
    for (int i = 0; i < MAX_NAMES && qrt_dtype_bits((qrt_dtype)(QRT_FLOAT32 + i)); i++)
        names[i] = qrt_dtype_name((qrt_dtype)(QRT_FLOAT32 + i));
    return (qrt_dtype)(QRT_FLOAT32 + cli_parse_choice(option, text, names));
}
