/* Every op. docs/architecture.md says how to add one. Define either macro, and include this file.
 * It holds only names and constants, so the tools include it too.
 *
 * QRT_OP(NAME, LAUNCHER) stands for `qrt_NAME_class`, for the case generator `NAME_cases`, and for
 * the kernel entries `qrt_host_LAUNCHER_entry` and `qrt_cl_LAUNCHER_entry`, which ops may share.
 *
 * QRT_FUNCTION(NAME, ID, signature, kernel, dtypes, output qparams, arithmetic, ...) is an
 * elementwise op, which needs none of those. Its signature is a qrt_signature, and its kernel is in
 * cpu_kernels/functions.h. The output qparams are its default on codes, and the arithmetic is the
 * cost of a value. The rest are fields of its class. Left undefined, it means QRT_OP(NAME, maps).
 */
#ifndef QRT_OP
#define QRT_OP(name, launcher)
#endif
#ifndef QRT_FUNCTION
#define QRT_FUNCTION(name, ...) QRT_OP(name, maps)
#endif

/* clang-format off */
QRT_OP(embedding_bag, bags)
QRT_OP(embedding, bags)
QRT_OP(table_product, scan)
QRT_OP(search, scan)
QRT_OP(read_hits, read_hits)
QRT_OP(batch_norm, channel_map)
QRT_OP(linear, dense)
QRT_OP(dynamic_linear, dense)
QRT_OP(conv2d, dense)
QRT_OP(quantize, quantize)
QRT_OP(dequantize, channel_map)
QRT_OP(bmm, bmm)
QRT_OP(cast, cast)
QRT_OP(row_range, row_range)
QRT_OP(pack_rows, pack_rows)
QRT_OP(scale_channels, channel_map)
QRT_OP(value_range, statistics)
QRT_OP(histogram, statistics)
QRT_OP(max_pool2d, pool)
QRT_OP(avg_pool2d, pool)
QRT_OP(adaptive_max_pool2d, pool)
QRT_OP(adaptive_avg_pool2d, pool)
QRT_OP(cat, cat)
QRT_OP(stack, cat)
QRT_OP(index_select, index_select)
QRT_OP(take_along_axis, take_along_axis)
QRT_OP(topk, sort)
QRT_OP(argsort, sort)
QRT_OP(sum, lines)
QRT_OP(mean, lines)
QRT_OP(amax, lines)
QRT_OP(amin, lines)
QRT_OP(norm, lines)
QRT_OP(cumsum, lines)
QRT_OP(softmax, lines)
QRT_OP(layer_norm, lines)
QRT_OP(pad, resize)
QRT_OP(upsample_nearest2d, resize)

QRT_FUNCTION(copy, COPY, UNARY, COPY, MOVED, KEPT, 1, .moves_values = true, .doc = "A row-major copy, or one into `out`." KEEPS_QPARAMS)
QRT_FUNCTION(add, ADD, BINARY, ADD, ARITHMETIC, NEEDED, 2, .fuses_relu = true)
QRT_FUNCTION(sub, SUB, BINARY, SUB, ARITHMETIC, NEEDED, 2, .fuses_relu = true)
QRT_FUNCTION(mul, MUL, BINARY, MUL, ARITHMETIC, NEEDED, 2, .fuses_relu = true)
QRT_FUNCTION(div, DIV, BINARY, DIV, ANY_FLOAT, NEEDED, 3, .doc = NULL)
QRT_FUNCTION(pow, POW, BINARY, POW, FLOAT, NEEDED, 40, .doc = NULL)
QRT_FUNCTION(prelu, PRELU, BINARY, PRELU, FLOAT, NEEDED, 2, .doc = "a where it is positive, and a * b elsewhere." BROADCASTS)
QRT_FUNCTION(maximum, MAXIMUM, BINARY, MAXIMUM, ANY_NUMBER, NEEDED, 2, .doc = "The greater of a and b, or NaN if either is." BROADCASTS)
QRT_FUNCTION(minimum, MINIMUM, BINARY, MINIMUM, ANY_NUMBER, NEEDED, 2, .doc = "The less of a and b, or NaN if either is." BROADCASTS)
QRT_FUNCTION(remainder, REMAINDER, DIVISION, REMAINDER, DIVIDED, NEEDED, 16, .doc = "a % b for integers, with the sign of b. A zero in b is a ValueError." BROADCASTS)
QRT_FUNCTION(floor_divide, FLOOR_DIVIDE, DIVISION, FLOOR_DIVIDE, DIVIDED, NEEDED, 16, .doc = "a // b for integers. A zero in b is a ValueError." BROADCASTS)
QRT_FUNCTION(bitwise_and, BITWISE_AND, BINARY, BITWISE_AND, INDEX, NEEDED, 2, .doc = "a & b for integers." BROADCASTS)
QRT_FUNCTION(bitwise_or, BITWISE_OR, BINARY, BITWISE_OR, INDEX, NEEDED, 2, .doc = "a | b for integers." BROADCASTS)
QRT_FUNCTION(bitwise_xor, BITWISE_XOR, BINARY, BITWISE_XOR, INDEX, NEEDED, 2, .doc = "a ^ b for integers." BROADCASTS)
QRT_FUNCTION(bitwise_not, BITWISE_NOT, UNARY, BITWISE_NOT, INDEX, NEEDED, 2, .doc = "~x for integers.")
QRT_FUNCTION(shift_left, SHIFT_LEFT, BINARY, SHIFT_LEFT, INDEX, NEEDED, 2, .doc = "a << b for integers. A count outside their bits gives 0." BROADCASTS)
QRT_FUNCTION(shift_right, SHIFT_RIGHT, BINARY, SHIFT_RIGHT, INDEX, NEEDED, 2, .doc = "a >> b for integers. A count outside their bits gives 0 or -1." BROADCASTS)
QRT_FUNCTION(eq, EQ, TEST, EQ, COMPARED, NEEDED, 2, .doc = "a == b, as bools." BROADCASTS)
QRT_FUNCTION(ne, NE, TEST, NE, COMPARED, NEEDED, 2, .doc = "a != b, as bools." BROADCASTS)
QRT_FUNCTION(lt, LT, TEST, LT, COMPARED, NEEDED, 2, .doc = "a < b, as bools." BROADCASTS)
QRT_FUNCTION(le, LE, TEST, LE, COMPARED, NEEDED, 2, .doc = "a <= b, as bools." BROADCASTS)
QRT_FUNCTION(gt, GT, SWAPPED_TEST, LT, COMPARED, NEEDED, 2, .doc = "a > b, as bools." BROADCASTS)
QRT_FUNCTION(ge, GE, SWAPPED_TEST, LE, COMPARED, NEEDED, 2, .doc = "a >= b, as bools." BROADCASTS)
QRT_FUNCTION(logical_and, LOGICAL_AND, TEST, AND, BOOL, NEEDED, 1, .doc = "a and b, for bools." BROADCASTS)
QRT_FUNCTION(logical_or, LOGICAL_OR, TEST, OR, BOOL, NEEDED, 1, .doc = "a or b, for bools." BROADCASTS)
QRT_FUNCTION(where, WHERE, CHOICE, WHERE, COMPARED, NEEDED, 2, .doc = NULL)
QRT_FUNCTION(add_scalar, ADD_SCALAR, SCALAR, ADD, COMPUTED, NEEDED, 2, .doc = NULL)
QRT_FUNCTION(sub_scalar, SUB_SCALAR, SCALAR, SUB, FLOAT, NEEDED, 2, .doc = NULL)
QRT_FUNCTION(rsub_scalar, RSUB_SCALAR, SWAPPED_SCALAR, SUB, FLOAT, NEEDED, 2, .doc = NULL)
QRT_FUNCTION(mul_scalar, MUL_SCALAR, SCALAR, MUL, COMPUTED, NEEDED, 2, .doc = NULL)
QRT_FUNCTION(div_scalar, DIV_SCALAR, SCALAR, DIV, COMPUTED, NEEDED, 3, .doc = NULL)
QRT_FUNCTION(rdiv_scalar, RDIV_SCALAR, SWAPPED_SCALAR, DIV, COMPUTED, NEEDED, 3, .is_steep = true)
QRT_FUNCTION(pow_scalar, POW_SCALAR, SCALAR, POW, COMPUTED, NEEDED, 4, .is_steep = true)
QRT_FUNCTION(leaky_relu, LEAKY_RELU, SCALAR, PRELU, COMPUTED, NEEDED, 2, .doc = NULL)
QRT_FUNCTION(relu, RELU, UNARY, CLAMP, COMPUTED, KEPT, 1, .doc = "max(x, 0)." KEEPS_QPARAMS)
QRT_FUNCTION(relu6, RELU6, UNARY, CLAMP, COMPUTED, KEPT, 1, .output = {0, 6}, .doc = "min(max(x, 0), 6)." KEEPS_QPARAMS)
QRT_FUNCTION(clamp, CLAMP, CLAMP, CLAMP, COMPUTED, KEPT, 1, .doc = "x, limited by either bound or both." KEEPS_QPARAMS)
QRT_FUNCTION(abs, ABS, UNARY, ABS, COMPUTED, NEEDED, 1, .doc = "|x|." NEEDS_QPARAMS)
QRT_FUNCTION(exp, EXP, UNARY, EXP, COMPUTED, NEEDED, 6, .is_steep = true, .doc = "The exponential." NEEDS_QPARAMS)
QRT_FUNCTION(log, LOG, UNARY, LOG, COMPUTED, NEEDED, 10, .is_steep = true, .doc = "The natural logarithm." NEEDS_QPARAMS)
QRT_FUNCTION(log1p, LOG1P, UNARY, LOG1P, COMPUTED, NEEDED, 14, .is_steep = true, .doc = "log(1 + x), which stays accurate near 0." NEEDS_QPARAMS)
QRT_FUNCTION(sqrt, SQRT, UNARY, SQRT, COMPUTED, NEEDED, 4, .is_steep = true, .doc = "The square root." NEEDS_QPARAMS)
QRT_FUNCTION(rsqrt, RSQRT, UNARY, RSQRT, COMPUTED, NEEDED, 7, .is_steep = true, .doc = "1 / sqrt(x)." NEEDS_QPARAMS)
QRT_FUNCTION(sigmoid, SIGMOID, UNARY, SIGMOID, COMPUTED, UNIT, 6, .output = {0, 1}, .responsive = {-12, 12}, .doc = "1 / (1 + exp(-x))." UNIT_QPARAMS)
QRT_FUNCTION(tanh, TANH, UNARY, TANH, COMPUTED, SIGNED_UNIT, 8, .output = {-1, 1}, .responsive = {-5, 5}, .doc = "The hyperbolic tangent." SIGNED_UNIT_QPARAMS)
QRT_FUNCTION(sin, SIN, UNARY, SIN, COMPUTED, NEEDED, 7, .is_steep = true, .output = {-1, 1}, .doc = "The sine of an angle in radians, of any size." NEEDS_QPARAMS)
QRT_FUNCTION(cos, COS, UNARY, COS, COMPUTED, NEEDED, 7, .is_steep = true, .output = {-1, 1}, .doc = "The cosine of an angle in radians, of any size." NEEDS_QPARAMS)
QRT_FUNCTION(gelu, GELU, UNARY, GELU, COMPUTED, NEEDED, 12, GATE(-0.171f, -5), .doc = "x times the normal distribution function of x." NEEDS_QPARAMS)
QRT_FUNCTION(gelu_tanh, GELU_TANH, UNARY, GELU_TANH, COMPUTED, NEEDED, 9, GATE(-0.171f, -5), .doc = "The tanh approximation of gelu." NEEDS_QPARAMS)
QRT_FUNCTION(silu, SILU, UNARY, SILU, COMPUTED, NEEDED, 7, GATE(-0.279f, -12), .doc = "x * sigmoid(x)." NEEDS_QPARAMS)
QRT_FUNCTION(hardswish, HARDSWISH, UNARY, HARDSWISH, COMPUTED, NEEDED, 2, GATE(-0.375f, -3), .doc = "x * hardsigmoid(x)." NEEDS_QPARAMS)
QRT_FUNCTION(hardsigmoid, HARDSIGMOID, UNARY, HARDSIGMOID, COMPUTED, UNIT, 2, .output = {0, 1}, .responsive = {-3, 3}, .doc = "relu6(x + 3) / 6." UNIT_QPARAMS)
/* clang-format on */

#undef QRT_OP
#undef QRT_FUNCTION
