/* libFuzzer harness for the ops: "cpu" must refuse what the oracle refuses, and otherwise give its
 * bits. `tools/dev fuzz` runs it. */
#include "calls.h"
#include "harness.h"

#include <stdlib.h>
#include <string.h>

static qrt_registry_row take_row(choices *c)
{
    static qrt_registry_row rows[1024];
    static size_t count;
    const bool first = !count;
    for (size_t i = 0; first && count < COUNT_OF(rows) && qrt_registry_get(i, &rows[count]); i++)
        count += strcmp(rows[count].backend, "reference") == 0;
    const size_t low = take_byte(c);
    if (!count)
        abort();
    return rows[(low + 256 * (size_t)take_byte(c)) % count];
}

/* Into a tensor of any strides, or over an input, the op gives the same or is refused. */
static void run_into_given_output(call *k, const outcome *fresh, const char *what)
{
    choices *c = &k->choices;
    const qrt_tensor_info *like = qrt_tensor_describe(fresh->output);
    case_extents extents = {.rank = like->rank};
    memcpy(extents.sizes, like->shape, sizeof extents.sizes);
    qrt_tensor *given = take_bool(c) ? k->inputs[take_byte(c) % k->input_count]
                                     : take_tensor(c, like->dtype, extents, NULL);
    if (given && qrt_op_run(k->stream, k->op, k->inputs, k->input_count, &given) == QRT_OK)
        expect_same(what, &(outcome){.output = given}, fresh);
}

static outcome run(const uint8_t *data, size_t bytes, bool oracle, char *what, size_t capacity)
{
    call k = {.choices = {.at = data, .end = data + bytes}};
    const qrt_registry_row row = take_row(&k.choices);
    const unsigned cpu = 1 + take_bool(&k.choices);
    k.stream = fuzz_stream(oracle ? 0 : cpu);
    k.name = row.op;
    k.dtype = take_dtype(&k.choices, row.dtype);
    qrt_status status = make_call(&k);
    if (k.op) {
        qrt_op_format(k.op, what, capacity);
        status = qrt_op_run(k.stream, k.op, k.inputs, k.input_count, &k.output);
    }
    const outcome result = outcome_of(status, k.output);
    if (k.op && status == QRT_OK && !oracle && take_bool(&k.choices))
        run_into_given_output(&k, &result, what);
    qrt_op_release(k.op);
    choices_release(&k.choices);
    return result;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    char what[512] = "a table or an observer";
    const outcome want = run(data, bytes, true, what, sizeof what);
    const outcome got = run(data, bytes, false, what, sizeof what);
    expect_same(what, &got, &want);
    qrt_tensor_release(got.output);
    qrt_tensor_release(want.output);
    return 0;
}
