/* Attention. A team of TEAM work-items computes one head of one query, TEAM keys at a time: each
 * scores one key, and then each adds those keys' values to its own columns. The scores are computed
 * twice, first for their maximum, so no memory grows with the length.
 *
 * An operand's `form` is its strides along the batch, positions, heads and columns. */
#include "float_math.cl"

#define TEAM (GROUP_SIZE < 32 ? GROUP_SIZE : 32)
/* Output columns that a work-item accumulates. Wider values take several passes. */
#define COLUMNS 4
/* Marks a hidden key. No weight is as low. */
#define HIDDEN (-1.0f)

#define OPERAND(type, name) __global const type *name, ulong name##_at, long4 name##_form
#define AT(name, position, head)                                                                   \
    (name + name##_at + sample * name##_form.x + (position)*name##_form.y + (head)*name##_form.z)

typedef struct query_row {
    __global const float *query, *keys, *biases;
    __global const uchar *allowed;
    long query_step, key_stride, key_step, bias_step, allowed_step, end, depth;
    float scale;
    uint given; /* A bit for the mask, and one for the bias. */
} query_row;

/* Minus infinity for a key that the masks hide. */
INLINE float bias_of(const query_row *row, long key)
{
    if (key >= row->end || (row->given & 1 && !row->allowed[key * row->allowed_step]))
        return -INFINITY;
    return row->given & 2 ? row->biases[key * row->bias_step] : 0.0f;
}

INLINE bool is_hidden(float bias, float least_bias)
{
    return bias == -INFINITY || bias < least_bias;
}

INLINE float score(const query_row *row, long key, float bias)
{
    __global const float *k = row->keys + key * row->key_stride;
    float sum = 0.0f;
    for (long i = 0; i < row->depth; i++)
        sum = fma(row->query[i * row->query_step], k[i * row->key_step], sum);
    return fma(sum, row->scale, bias);
}

/* The maximum of `own` over the team. No `own` may be NaN. */
INLINE float greatest_in_team(__local float *team, uint lane, float own)
{
    barrier(CLK_LOCAL_MEM_FENCE);
    team[lane] = own;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint i = 0; i < TEAM; i++)
        own = team[i] > own ? team[i] : own;
    return own;
}

/* `shape` is (samples, queries, heads, value depth), and `sizes` is (keys, depth, query heads for
 * each KV head, causal). Teams past the end repeat the last one, since all must reach the
 * barriers. With `is_pointwise` the weights are SiLUs, which need no maximum or total. */
KERNEL attention(OPERAND(float, q), OPERAND(float, k), OPERAND(float, v), OPERAND(uchar, mask),
                 OPERAND(float, bias), __global float *y, ulong y_at, long4 shape, long4 sizes,
                 float scale, uint given, uint is_pointwise)
{
    __local float shared[GROUP_SIZE];
    const uint lane = get_local_id(0) % TEAM;
    __local float *team = shared + (get_local_id(0) - lane);
    const ulong rows = shape.x * shape.y * shape.z, own = get_global_id(0) / TEAM;
    const ulong number = min(own, rows - 1), token = quotient(number, shape.z);
    const long head = number - token * shape.z, sample = quotient(token, shape.y);
    const long query = token - sample * shape.y, key_head = quotient(head, sizes.z);
    const query_row row = {AT(q, query, head),
                           AT(k, 0, key_head),
                           AT(bias, query, head),
                           AT(mask, query, head),
                           q_form.w,
                           k_form.y,
                           k_form.w,
                           bias_form.w,
                           mask_form.w,
                           sizes.w ? min(query + 1, sizes.x) : sizes.x,
                           sizes.y,
                           scale,
                           given};

    const long compared = is_pointwise ? 0 : row.end;
    float greatest = -INFINITY;
    for (long key = lane; key < compared; key += TEAM)
        greatest = bias_of(&row, key) > greatest ? bias_of(&row, key) : greatest;
    const float least_bias = greatest_in_team(team, lane, greatest) - QRT_ATTENTION_MASK_THRESHOLD;
    greatest = -FLT_MAX;
    for (long key = lane; key < compared; key += TEAM) {
        const float added = bias_of(&row, key);
        const float scored = is_hidden(added, least_bias) ? -INFINITY : score(&row, key, added);
        greatest = scored > greatest ? scored : greatest;
    }
    greatest = greatest_in_team(team, lane, greatest);

    __global const float *values = AT(v, 0, key_head);
    LOOP for (long first_column = 0; first_column < shape.w; first_column += TEAM * COLUMNS)
    {
        float sums[COLUMNS] = {0.0f}, total = 0.0f;
        LOOP for (long first = 0; first < sizes.x; first += TEAM)
        {
            const float added = bias_of(&row, first + lane);
            float weight = HIDDEN;
            if (!is_hidden(added, least_bias)) {
                const float scored = score(&row, first + lane, added), below = scored - greatest;
                weight = is_pointwise             ? times_sigmoid(scored, scored).x
                         : below < -QRT_EXP_LIMIT ? 0.0f
                                                  : exponential(below).x;
            }
            barrier(CLK_LOCAL_MEM_FENCE);
            team[lane] = weight;
            barrier(CLK_LOCAL_MEM_FENCE);
            LOOP for (uint i = 0; i < TEAM; i++)
            {
                if (team[i] == HIDDEN)
                    continue;
                total += team[i];
                UNROLL
                for (uint c = 0; c < COLUMNS; c++) {
                    const long column = first_column + c * TEAM + lane;
                    if (column < shape.w)
                        sums[c] = fma(team[i], values[(first + i) * v_form.y + column * v_form.w],
                                      sums[c]);
                }
            }
        }
        const float inverse = DIVIDE(1.0f, total < 1.0f || is_pointwise ? 1.0f : total);
        UNROLL
        for (uint c = 0; c < COLUMNS; c++) {
            const long column = first_column + c * TEAM + lane;
            if (own < rows && column < shape.w)
                y[y_at + number * shape.w + column] = fma(sums[c], inverse, 0.0f);
        }
    }
}
