/* Attention on int16 codes. The rows are rounded first. It then passes over the keys three times:
 * for the greatest score, for the step of the weights, and for the results. */
#include "attention_teams.cl"

/* A work-item takes one row of `shape`, which is (samples, positions, heads, columns). The codes of
 * each sample and head lie together, as [position][column], or the other way round if `transposes`.
 * Their units lie as [sample][head][position]. */
KERNEL round_rows(OPERAND(float, x), __global short *codes, ulong codes_at, ulong units_at,
                  long4 shape, int bits, uint transposes)
{
    const ulong number = get_global_id(0), block = quotient(number, shape.y);
    const ulong position = number - block * shape.y, sample = quotient(block, shape.z);
    if (sample >= shape.x)
        return;
    x += x_at + sample * x_form.x + position * x_form.y + (block - sample * shape.z) * x_form.z;
    int top = as_int(QRT_LEAST_ROW_BINADE);
    for (long i = 0; i < shape.w; i++)
        top = max(top, as_int(x[i * x_form.w]) & as_int(INFINITY));
    const int unit = top - ((bits - 1) << 23);
    const float inverse = as_float(as_int(0x1p127f) - unit);
    ((__global float *)codes)[units_at + number] = top == as_int(INFINITY) ? NAN : as_float(unit);
    codes += codes_at + block * shape.y * shape.w + position * (transposes ? 1 : shape.w);
    for (long i = 0; i < shape.w; i++)
        codes[i * (transposes ? shape.y : 1)] =
            (short)as_int(fma(x[i * x_form.w], inverse, ROUNDER));
}

typedef struct query_row {
    __global const short *query, *keys;
    __global const float *key_units;
    long key_count, depth;
    float scale, least_bias;
} query_row;

/* Minus infinity for a hidden key. */
INLINE float score(const query_row *row, const mask_row *masks, long key, bool *is_seen)
{
    const float bias = bias_of(masks, key);
    *is_seen = !is_hidden(bias, row->least_bias);
    if (!*is_seen)
        return -INFINITY;
    uint sum = 0;
    for (long i = 0; i < row->depth; i++)
        sum += (uint)(row->query[i] * row->keys[i * row->key_count + key]);
    return fma((float)as_int(sum) * row->key_units[key], row->scale, bias);
}

/* Gives the team the weights of the keys from `first` on, and each times its value's unit. */
INLINE void share_weights(const query_row *row, const mask_row *masks, __global const float *units,
                          float greatest, long first, __local float *weights, __local float *scaled,
                          uint lane)
{
    bool is_seen;
    const float below = score(row, masks, first + lane, &is_seen) - greatest;
    const float weight = below < -QRT_LEAST_WEIGHT_LOG ? 0.0f : exponential(below).x;
    barrier(CLK_LOCAL_MEM_FENCE);
    weights[lane] = weight;
    scaled[lane] = is_seen ? weight * units[first + lane] : 0.0f;
    barrier(CLK_LOCAL_MEM_FENCE);
}

/* `codes_at` and `units_at` are those of the queries, keys and values. */
KERNEL attention_int16(__global const short *codes, ulong4 codes_at, ulong4 units_at,
                       OPERAND(uchar, mask), OPERAND(float, bias), __global float *y, ulong y_at,
                       long4 shape, long4 sizes, float scale, uint given)
{
    __local float shared[2][GROUP_SIZE];
    const uint lane = get_local_id(0) % TEAM;
    __local float *weights = shared[0] + (get_local_id(0) - lane);
    __local float *scaled = shared[1] + (get_local_id(0) - lane);
    const task t = own_task(shape, sizes);
    const mask_row masks = MASK_ROW;
    const ulong query = (t.sample * shape.z + t.head) * shape.y + t.query;
    const ulong first_key = (t.sample * quotient(shape.z, sizes.z) + t.key_head) * sizes.x;
    __global const float *units = (__global const float *)codes;
    const query_row row = {codes + codes_at.x + query * sizes.y,
                           codes + codes_at.y + first_key * sizes.y,
                           units + units_at.y + first_key,
                           sizes.x,
                           sizes.y,
                           units[units_at.x + query] * scale,
                           least_bias_of(&masks, masks.end, weights, lane)};
    units += units_at.z + first_key;
    codes += codes_at.z + first_key * shape.w;

    float greatest = -FLT_MAX, total = 0.0f, running = 0.0f, heaviest = 0.0f;
    for (long key = lane; key < masks.end; key += TEAM) {
        bool is_seen;
        const float scored = score(&row, &masks, key, &is_seen);
        greatest = scored > greatest ? scored : greatest;
    }
    greatest = greatest_in_team(weights, lane, greatest);

    LOOP for (long first = 0; first < sizes.x; first += TEAM)
    {
        share_weights(&row, &masks, units, greatest, first, weights, scaled, lane);
        LOOP for (uint i = 0; i < TEAM; i++)
        {
            total += weights[i];
            heaviest = fmax(heaviest, scaled[i]);
            running += scaled[i];
        }
    }
    const float step =
        fmax(fmax(heaviest * QRT_STEP_OF_GREATEST, running * QRT_STEP_OF_SUM), FLT_MIN);
    const float inverse = DIVIDE(1.0f, step);
    const float factor = isfinite(running) ? DIVIDE(step, fmax(total, 1.0f)) : NAN;

    LOOP for (long first_column = 0; first_column < shape.w; first_column += TEAM * COLUMNS)
    {
        uint sums[COLUMNS] = {0}, before = ROUNDER_BITS;
        running = 0.0f;
        LOOP for (long first = 0; first < sizes.x; first += TEAM)
        {
            share_weights(&row, &masks, units, greatest, first, weights, scaled, lane);
            LOOP for (uint i = 0; i < TEAM && first + i < masks.end; i++)
            {
                running += scaled[i];
                const uint after = as_uint(fma(running, inverse, ROUNDER));
                UNROLL
                for (uint c = 0; c < COLUMNS; c++) {
                    const long column = first_column + c * TEAM + lane;
                    if (column < shape.w)
                        sums[c] += (after - before) * (uint)codes[(first + i) * shape.w + column];
                }
                before = after;
            }
        }
        UNROLL
        for (uint c = 0; c < COLUMNS; c++) {
            const long column = first_column + c * TEAM + lane;
            if (!t.is_spare && column < shape.w)
                y[y_at + t.number * shape.w + column] = (float)as_int(sums[c]) * factor;
        }
    }
}
