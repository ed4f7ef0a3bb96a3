/* The oracle of the elementwise ops, padding, upsampling and index_select. */
#include "cpu_kernels/pointwise.h"
#include "cpu_kernels/reference/float_math.h"
#include "cpu_kernels/reference/scalar.h"

#include <math.h>
#include <string.h>

/* `b` is the second input, or else the scalar. */
static float apply(const qrt_map_args *m, float a, float b)
{
    return m->swapped ? qrt_scalar_apply(m->function, b, a, m->ceiling)
                      : qrt_scalar_apply(m->function, a, b, m->ceiling);
}

/* The result in steps of the output's scale. */
static float apply_to_steps(const qrt_map_args *m, float a, float b)
{
    if (m->inputs == 1)
        return apply(m, a * m->factors[0], m->scalar) * m->factors[1];
    if (m->function == QRT_FN_MUL)
        return a * b * m->factors[0];
    return fmaf(a, m->factors[0], b * m->factors[1]);
}

static uint64_t floor_divide(int64_t a, int64_t b)
{
    if (b == 0 || b == -1) /* Either could trap. A zero is refused before any kernel runs. */
        return -(uint64_t)a;
    return (uint64_t)(a / b - (a % b != 0 && (a < 0) != (b < 0)));
}

static uint64_t apply_to_integers(qrt_fn function, int64_t a, int64_t b)
{
    /* An int32 has been widened, so counts from 32 on shift all of its own bits out too. */
    const bool shifts_all = b < 0 || b > 63;
    switch (function) {
    case QRT_FN_ADD:
        return (uint64_t)a + (uint64_t)b;
    case QRT_FN_SUB:
        return (uint64_t)a - (uint64_t)b;
    case QRT_FN_MUL:
        return (uint64_t)a * (uint64_t)b;
    case QRT_FN_MAXIMUM:
        return (uint64_t)(a > b ? a : b);
    case QRT_FN_MINIMUM:
        return (uint64_t)(a < b ? a : b);
    case QRT_FN_REMAINDER:
        return (uint64_t)a - floor_divide(a, b) * (uint64_t)b;
    case QRT_FN_BITWISE_AND:
        return (uint64_t)a & (uint64_t)b;
    case QRT_FN_BITWISE_OR:
        return (uint64_t)a | (uint64_t)b;
    case QRT_FN_BITWISE_XOR:
        return (uint64_t)a ^ (uint64_t)b;
    case QRT_FN_BITWISE_NOT:
        return ~(uint64_t)a;
    case QRT_FN_SHIFT_LEFT:
        return shifts_all ? 0 : (uint64_t)a << b;
    case QRT_FN_SHIFT_RIGHT:
        return (uint64_t)(a >> (shifts_all ? 63 : b));
    default:
        return floor_divide(a, b);
    }
}

static double divide_doubles(qrt_fn function, double a, double b)
{
    const double rest = fmod(a, b);
    const bool went_up = rest != 0 && (rest < 0) != (b < 0); /* fmod() cuts towards zero. */
    if (function == QRT_FN_REMAINDER)
        return rest + (went_up ? b : 0);
    const double quotient = rint((a - rest) / b) - went_up;
    return b == 0 ? a / b : quotient == 0 ? copysign(0, a / b) : quotient;
}

static double apply_to_doubles(qrt_fn function, double a, double b)
{
    switch (function) {
    case QRT_FN_ADD:
        return a + b;
    case QRT_FN_SUB:
        return a - b;
    case QRT_FN_MUL:
        return a * b;
    case QRT_FN_DIV:
        return a / b;
    case QRT_FN_MAXIMUM:
        return a > b || isnan(a) ? a : b;
    case QRT_FN_MINIMUM:
        return a < b || isnan(a) ? a : b;
    default:
        return divide_doubles(function, a, b);
    }
}

static bool test(qrt_fn function, qrt_elem type, const char *a, const char *b)
{
    bool less, equal;
    if (type == QRT_F32 || type == QRT_F64) {
        less = qrt_scalar_load_double(a, type, 0) < qrt_scalar_load_double(b, type, 0);
        equal = qrt_scalar_load_double(a, type, 0) == qrt_scalar_load_double(b, type, 0);
    } else {
        less = qrt_scalar_load_code(a, type, 0) < qrt_scalar_load_code(b, type, 0);
        equal = qrt_scalar_load_code(a, type, 0) == qrt_scalar_load_code(b, type, 0);
    }
    switch (function) {
    case QRT_FN_EQ:
        return equal;
    case QRT_FN_NE:
        return !equal;
    case QRT_FN_LT:
        return less;
    case QRT_FN_LE:
        return less || equal;
    case QRT_FN_AND:
        return *a && *b;
    default:
        return *a || *b;
    }
}

static void map_element(const qrt_map_args *m, const char *a, const char *b, char *y)
{
    const qrt_elem type = m->type;
    if (m->moves_bits || m->function == QRT_FN_WHERE) {
        memmove(y, a, qrt_elem_bits(type) / 8);
    } else if (qrt_map_result(m) == QRT_B8) {
        *y = (char)test(m->function, type, m->swapped ? b : a, m->swapped ? a : b);
    } else if (type == QRT_F32) {
        const float second = m->inputs == 2 ? qrt_scalar_load(b, type, 0) : m->scalar;
        const float value = apply(m, qrt_scalar_load(a, type, 0), second);
        qrt_scalar_store(y, type, 0, m->relu && value < 0 ? 0 : value);
    } else if (type == QRT_F64) {
        *(double *)y = apply_to_doubles(m->function, *(const double *)a, *(const double *)b);
    } else if (type == QRT_I32 || type == QRT_I64) {
        const uint64_t value = apply_to_integers(m->function, qrt_scalar_load_code(a, type, 0),
                                                 qrt_scalar_load_code(b, type, 0));
        qrt_scalar_store_integer(y, type, 0, (int64_t)value);
    } else {
        const float value =
            apply_to_steps(m, (float)(qrt_scalar_load_code(a, type, 0) - m->zero_points[0]),
                           (float)(qrt_scalar_load_code(b, type, 0) - m->zero_points[1]));
        qrt_scalar_store_code(y, type, 0, value, m->out_zero_point,
                              m->relu ? m->out_zero_point : INT32_MIN);
    }
}

static char *element(const qrt_plane *plane, qrt_elem type, size_t row, size_t column)
{
    return plane->data + ((ptrdiff_t)row * plane->row + (ptrdiff_t)column * plane->column) *
                             (ptrdiff_t)(qrt_elem_bits(type) / 8);
}

void qrt_map_scalar(const qrt_map_args *args, const qrt_planes *planes)
{
    for (size_t i = 0; i < planes->rows; i++)
        for (size_t j = 0; j < planes->columns; j++) {
            const char *a = element(&planes->a, args->type, i, j);
            const char *b = element(&planes->b, args->type, i, j);
            if (args->inputs == 3 && !*element(&planes->condition, QRT_B8, i, j))
                a = b;
            map_element(args, a, b, element(&planes->y, qrt_map_result(args), i, j));
        }
}

/* The byte that run `index` of the output comes from, or -1. */
static int64_t source_of(const qrt_resize_args *a, size_t index)
{
    int64_t source = 0, rest = (int64_t)index;
    int64_t stride = (int64_t)a->run_bytes;
    for (int i = a->rank - 1; i >= 0; i--) {
        const qrt_resized_axis *axis = &a->axes[i];
        int64_t position = rest % axis->to - axis->before;
        if (axis->scale > 0)
            position = (int64_t)fmin(floorf((float)position * axis->scale), (double)axis->from - 1);
        if (position < 0 || position >= axis->from)
            return -1;
        source += position * stride;
        stride *= axis->from;
        rest /= axis->to;
    }
    return source;
}

void qrt_resize_scalar(const void *resize_args, size_t begin, size_t end)
{
    const qrt_resize_args *a = resize_args;
    const size_t width = (size_t)a->axes[a->rank - 1].to;
    for (size_t index = begin * width; index < end * width; index++) {
        const size_t at = index * a->run_bytes;
        const int64_t source = source_of(a, index);
        if (source >= 0)
            memcpy(a->y + at, a->x + source, a->run_bytes);
        for (size_t i = 0; source < 0 && i < a->run_bytes; i++)
            a->y[at + i] = (char)(a->fill >> i % 8 * 8);
    }
}

void qrt_select_scalar(const void *select_args, size_t begin, size_t end)
{
    const qrt_select_args *a = select_args;
    for (size_t i = begin; i < end; i++)
        memcpy(a->y + i * a->run_bytes,
               a->x + (ptrdiff_t)(i / a->count) * a->row_stride + a->offsets[i % a->count],
               a->run_bytes);
}
