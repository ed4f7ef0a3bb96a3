/* Attention on floats. It passes over the keys twice, first for the greatest score. */
#include "attention_teams.cl"

/* Marks a hidden key. No weight is as low. */
#define HIDDEN (-1.0f)

typedef struct query_row {
    __global const float *query, *keys;
    long query_step, key_stride, key_step, depth;
    float scale;
} query_row;

INLINE float score(const query_row *row, long key, float bias)
{
    __global const float *k = row->keys + key * row->key_stride;
    float sum = 0.0f;
    for (long i = 0; i < row->depth; i++)
        sum = fma(row->query[i * row->query_step], k[i * row->key_step], sum);
    return fma(sum, row->scale, bias);
}

/* With `is_pointwise` the weights are SiLUs, which need no maximum or total. */
KERNEL attention(OPERAND(float, q), OPERAND(float, k), OPERAND(float, v), OPERAND(uchar, mask),
                 OPERAND(float, bias), __global float *y, ulong y_at, long4 shape, long4 sizes,
                 float scale, uint given, uint is_pointwise)
{
    __local float shared[GROUP_SIZE];
    const uint lane = get_local_id(0) % TEAM;
    __local float *team = shared + (get_local_id(0) - lane);
    const task t = own_task(shape, sizes);
    const mask_row masks = MASK_ROW;
    const query_row row = {
        AT(q, t.query, t.head), AT(k, 0, t.key_head), q_form.w, k_form.y, k_form.w, sizes.y, scale};

    const long compared = is_pointwise ? 0 : masks.end;
    const float least_bias = least_bias_of(&masks, compared, team, lane);
    float greatest = -FLT_MAX;
    for (long key = lane; key < compared; key += TEAM) {
        const float added = bias_of(&masks, key);
        const float scored = is_hidden(added, least_bias) ? -INFINITY : score(&row, key, added);
        greatest = scored > greatest ? scored : greatest;
    }
    greatest = greatest_in_team(team, lane, greatest);

    __global const float *values = AT(v, 0, t.key_head);
    LOOP for (long first_column = 0; first_column < shape.w; first_column += TEAM * COLUMNS)
    {
        float sums[COLUMNS] = {0.0f}, total = 0.0f;
        LOOP for (long first = 0; first < sizes.x; first += TEAM)
        {
            const float added = bias_of(&masks, first + lane);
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
            if (!t.is_spare && column < shape.w)
                y[y_at + t.number * shape.w + column] = fma(sums[c], inverse, 0.0f);
        }
    }
}
