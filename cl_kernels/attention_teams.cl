/* What the attention kernels share. A team of TEAM work-items computes one head of one query, TEAM
 * keys at a time: each scores one key, and then each adds those keys' values to its own columns.
 * Scores are computed again for each pass over the keys, so no memory grows with their number.
 *
 * An operand's `form` is its strides along the batch, positions, heads and columns. */
#include "float_math.cl"

#define TEAM (GROUP_SIZE < 32 ? GROUP_SIZE : 32)
/* Output columns that a work-item accumulates. Wider values take several passes. */
#define COLUMNS 4

#define OPERAND(type, name) __global const type *name, ulong name##_at, long4 name##_form
#define AT(name, position, head)                                                                   \
    (name + name##_at + t.sample * name##_form.x + (position)*name##_form.y + (head)*name##_form.z)

typedef struct task {
    ulong number; /* Of the row in the result. */
    long sample, query, head, key_head;
    bool is_spare;
} task;

/* `shape` is (samples, queries, heads, value depth), and `sizes` is (keys, depth, query heads for
 * each KV head, causal). Teams past the end repeat the last one, since all must reach the
 * barriers. */
INLINE task own_task(long4 shape, long4 sizes)
{
    const ulong rows = shape.x * shape.y * shape.z, own = get_global_id(0) / TEAM;
    const ulong number = min(own, rows - 1), token = quotient(number, shape.z);
    const long head = number - token * shape.z, sample = quotient(token, shape.y);
    const task t = {number,     sample, token - sample * shape.y, head, quotient(head, sizes.z),
                    own >= rows};
    return t;
}

typedef struct mask_row {
    __global const float *biases;
    __global const uchar *allowed;
    long bias_step, allowed_step, end;
    uint given; /* A bit for the mask, and one for the bias. */
} mask_row;

#define MASK_ROW                                                                                   \
    {                                                                                              \
        AT(bias, t.query, t.head), AT(mask, t.query, t.head), bias_form.w, mask_form.w,            \
            sizes.w ? min(t.query + 1, sizes.x) : sizes.x, given                                   \
    }

/* Minus infinity for a key that the masks hide. */
INLINE float bias_of(const mask_row *row, long key)
{
    if (key >= row->end || (row->given & 1 && !row->allowed[key * row->allowed_step]))
        return -INFINITY;
    return row->given & 2 ? row->biases[key * row->bias_step] : 0.0f;
}

INLINE bool is_hidden(float bias, float least_bias)
{
    return bias == -INFINITY || bias < least_bias;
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

/* A key with a lower bias is hidden. Only the keys before `end` are compared. */
INLINE float least_bias_of(const mask_row *row, long end, __local float *team, uint lane)
{
    float greatest = -INFINITY;
    for (long key = lane; key < end; key += TEAM)
        greatest = bias_of(row, key) > greatest ? bias_of(row, key) : greatest;
    return greatest_in_team(team, lane, greatest) - QRT_ATTENTION_MASK_THRESHOLD;
}
