/* Hands pooled rows to a CUDA kernel through pinned host memory, and times each leg.
 *
 *   nvcc cuda_handoff.cu $(pkg-config --cflags --libs qrt) -o cuda_handoff
 *   ./cuda_handoff TABLE_FILE [DEVICE]
 *
 * There are two buffers, so that qrt fills one while CUDA takes the other. */
#include <qrt/qrt.h>

#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <vector>

constexpr int64_t BAGS = 16384, BAG_LENGTH = 20;
constexpr int BATCHES = 100, BLOCK = 256;

static void fail(const char *message)
{
    fprintf(stderr, "cuda_handoff: %s\n", message);
    exit(1);
}

static void check(qrt_status status)
{
    if (status != QRT_OK)
        fail(qrt_last_error());
}

static void check(cudaError_t error)
{
    if (error != cudaSuccess)
        fail(cudaGetErrorString(error));
}

/* Stands for the rest of the model. */
__global__ void apply_relu(float *values, size_t count)
{
    const size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
    if (i < count)
        values[i] = fmaxf(values[i], 0);
}

struct slot {
    float *pinned;
    qrt_tensor *view;
    cudaEvent_t copying, copied;
};

static qrt_tensor *wrap(qrt_dtype dtype, int64_t rows, int64_t columns, void *data)
{
    const int64_t shape[] = {rows, columns};
    qrt_tensor_params params = {sizeof params, dtype, 2, shape};
    qrt_tensor *tensor;
    check(qrt_tensor_wrap(&params, data, &tensor));
    return tensor;
}

/* Waits until CUDA has taken the slot's contents, and returns how long that copy took. */
static double await_copy(const slot &s)
{
    float milliseconds;
    check(cudaEventSynchronize(s.copied));
    check(cudaEventElapsedTime(&milliseconds, s.copying, s.copied));
    return milliseconds * 1e-3;
}

int main(int argc, char **argv)
{
    if (argc < 2 || argc > 3) {
        fputs("usage: cuda_handoff TABLE_FILE [DEVICE]\n", stderr);
        return 2;
    }
    qrt_table *table;
    qrt_op *group;
    qrt_stream *stream;
    check(qrt_table_load(argv[1], nullptr, &table));
    check(qrt_table_group_create(&table, 1, nullptr, &group));
    check(qrt_stream_create(nullptr, argc > 2 ? argv[2] : "auto", &stream));
    const qrt_table_info *info = qrt_table_describe(table);
    const size_t count = size_t(BAGS * info->dim), bytes = count * sizeof(float);

    std::vector<int64_t> ids(BAGS * BAG_LENGTH);
    for (size_t i = 0; i < ids.size() && info->index_count; i++)
        ids[i] = int64_t(i * 2654435761u % uint64_t(info->index_count));
    qrt_tensor *indices = wrap(QRT_INT64, BAGS, BAG_LENGTH, ids.data());
    check(qrt_op_warm_up(stream, group, &indices, 1));

    cudaStream_t cuda;
    float *on_gpu;
    slot slots[2];
    check(cudaStreamCreate(&cuda));
    check(cudaMalloc(&on_gpu, bytes));
    for (slot &s : slots) {
        check(cudaMallocHost(&s.pinned, bytes));
        check(cudaEventCreate(&s.copying));
        check(cudaEventCreate(&s.copied));
        s.view = wrap(QRT_FLOAT32, BAGS, info->dim, s.pinned);
    }

    qrt_timing timing = {};
    double copy_seconds = 0;
    check(qrt_stream_set_timing(stream, &timing));
    const auto start = std::chrono::steady_clock::now();
    for (int batch = 0; batch < BATCHES; batch++) {
        slot &s = slots[batch % 2];
        if (batch >= 2)
            copy_seconds += await_copy(s);
        check(qrt_op_run(stream, group, &indices, 1, &s.view));
        check(cudaEventRecord(s.copying, cuda));
        check(cudaMemcpyAsync(on_gpu, s.pinned, bytes, cudaMemcpyHostToDevice, cuda));
        check(cudaEventRecord(s.copied, cuda));
        apply_relu<<<unsigned((count + BLOCK - 1) / BLOCK), BLOCK, 0, cuda>>>(on_gpu, count);
        check(cudaGetLastError());
    }
    copy_seconds += await_copy(slots[0]) + await_copy(slots[1]);
    check(cudaStreamSynchronize(cuda));
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;

    std::vector<float> result(count);
    check(cudaMemcpy(result.data(), on_gpu, bytes, cudaMemcpyDeviceToHost));
    for (size_t i = 0; i < count; i++)
        if (result[i] != fmaxf(slots[(BATCHES - 1) % 2].pinned[i], 0))
            fail("CUDA's result does not follow from qrt's");
    qrt_placement placement;
    check(qrt_stream_placement(stream, &placement));
    const double ms = 1e3 / BATCHES;
    printf("%zu bytes a batch from %s: %.3f ms in all\n", bytes, placement.device,
           elapsed.count() * ms);
    printf("qrt's kernel %.3f ms, qrt's transfers %.3f ms, CUDA's upload %.3f ms\n",
           timing.kernel_seconds * ms, timing.transfer_seconds * ms, copy_seconds * ms);

    qrt_stream_release(stream);
    for (slot &s : slots) {
        qrt_tensor_release(s.view);
        check(cudaFreeHost(s.pinned));
    }
    check(cudaFree(on_gpu));
    qrt_tensor_release(indices);
    qrt_op_release(group);
    qrt_table_release(table);
    return 0;
}
