// Pools the same bags with libtorch and, on each device named, with qrt.
#include <ATen/core/Tensor.h>
#include <ATen/ops/allclose.h>
#include <ATen/ops/embedding.h>
#include <ATen/ops/rand.h>
#include <ATen/ops/randint.h>
#include <ATen/ops/zeros.h>
#include <qrt/qrt.h>

#include <cstdio>
#include <memory>
#include <stdexcept>

using tensor_handle = std::unique_ptr<qrt_tensor, decltype(&qrt_tensor_release)>;

static void check(qrt_status status)
{
    if (status != QRT_OK)
        throw std::runtime_error(qrt_last_error());
}

static tensor_handle view(const at::Tensor &tensor, qrt_dtype dtype)
{
    qrt_tensor_params params{};
    params.size = sizeof params;
    params.dtype = dtype;
    params.rank = static_cast<int>(tensor.dim());
    params.shape = tensor.sizes().data();
    qrt_tensor *result = nullptr;
    check(qrt_tensor_wrap(&params, tensor.data_ptr(), &result));
    return {result, qrt_tensor_release};
}

int main(int argc, char **argv)
{
    // Large enough for both libraries to start their threads.
    const int64_t rows = 10000, dim = 64, bags = 4096, bag_length = 20;
    const at::Tensor weights = at::rand({rows, dim});
    const at::Tensor indices = at::randint(rows, {bags, bag_length}, at::kLong);

    for (int i = 1; i < argc; i++) {
        qrt_stream *stream = nullptr;
        qrt_table *table = nullptr;
        check(qrt_stream_create(nullptr, argv[i], &stream));
        check(qrt_table_quantize(stream, view(weights, QRT_FLOAT32).get(), nullptr, &table));

        const at::Tensor pooled = at::zeros({bags, dim});
        const tensor_handle pooled_view = view(pooled, QRT_FLOAT32);
        qrt_tensor *output = pooled_view.get();
        check(qrt_embedding_bag(stream, table, nullptr, view(indices, QRT_INT64).get(), nullptr,
                                nullptr, &output));

        // Each 8-bit value is within a step of its weight.
        const at::Tensor expected = at::embedding(weights, indices).sum(1);
        const bool agrees = at::allclose(pooled, expected, 0, bag_length / 255.0);
        std::printf("%s %s\n", argv[i], agrees ? "agrees" : "differs");
        qrt_table_release(table);
        qrt_stream_release(stream);
    }
}
