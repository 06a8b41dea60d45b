// The kernels of _core, on arrays of the GPU, with a Place where those take a count of threads.
#include "bindings/banks.h"
#include "bindings/gpu_array.h"
#include "graph/gpu_graph.h"
#include "matching/gpu_scoring.h"

namespace wildmatch {
namespace {

template <typename T>
using Rows = std::tuple<OnGpu<int64_t>, OnGpu<int32_t>, OnGpu<T>>;
using Bank = BankOf<OnGpu<int8_t>, OnGpu<float>>;

template <typename Work>
auto at(const Place& place, const Work& work) {
  return unlocked([&] {
    const Gpu gpu(place.first, place.second);
    auto result = work(gpu);
    wait_for_gpu();
    return result;
  });
}

template <typename T>
Matrix<T> unchecked(const Rows<T>& rows) {
  const auto& [starts, columns, values] = rows;
  require(starts.size() > 0 && starts.size() <= INT32_MAX && columns.size() == values.size(),
          "the matrix's arrays do not fit together");
  return {static_cast<int32_t>(starts.size() - 1), starts.data(), columns.data(), values.data()};
}

template <typename T>
Matrix<T> matrix_of(const Rows<T>& rows) {
  require(!(faults_of(unchecked(rows), std::get<1>(rows).size()) & kBrokenIndices),
          "the matrix's indices are broken");
  return unchecked(rows);
}

template <typename T>
Matrix<T> matrix_of(const OnGpu<T>& dense) {
  require(dense.ndim() == 2 && dense.shape(0) == dense.shape(1), "the matrix is not square");
  return {static_cast<int32_t>(dense.shape(0)), nullptr, nullptr, dense.data()};
}

std::vector<GpuArray> rows_of(const GpuSparse& matrix, int device) {
  return {array_of(matrix.starts, device), array_of(matrix.columns, device),
          array_of(matrix.values, device)};
}

template <typename T>
bool is_sound(const Rows<T>& rows, bool may_be_negative, const Place& place) {
  const int faults =
      at(place, [&](const Gpu&) { return faults_of(unchecked(rows), std::get<1>(rows).size()); });
  return faults == 0 || (faults == kNegative && may_be_negative);
}

template <typename Input>
std::vector<GpuArray> bind_rerank(const Input& input, int32_t k1, int32_t k2, double lambda,
                                  int32_t keep, const Place& place) {
  return at(place, [&](const Gpu& gpu) {
    return rows_of(rerank_on_gpu(matrix_of(input), {k1, k2, lambda, keep}, gpu), place.first);
  });
}

std::vector<GpuArray> bind_mutual_graph(const Rows<float>& rows, float threshold,
                                        int32_t neighbours, const Place& place) {
  return at(place, [&](const Gpu& gpu) {
    return rows_of(mutual_graph_on_gpu(matrix_of(rows), threshold, neighbours, gpu), place.first);
  });
}

bool bind_is_symmetric(const Rows<float>& rows, bool with_weights, const Place& place) {
  return at(place, [&](const Gpu&) { return is_symmetric_on_gpu(matrix_of(rows), with_weights); });
}

GpuArray bind_k_core(const Rows<float>& rows, int32_t k, const Place& place) {
  return at(place,
            [&](const Gpu&) { return array_of(k_core_on_gpu(matrix_of(rows), k), place.first); });
}

GpuArray bind_chinese_whispers(const Rows<float>& rows, int32_t sweeps, uint64_t seed,
                               const Place& place) {
  return at(place, [&](const Gpu&) {
    return array_of(chinese_whispers_on_gpu(matrix_of(rows), sweeps, seed), place.first);
  });
}

std::vector<GpuArray> bind_score_pairs(const Bank& queries, const Bank& gallery, int dimensions,
                                       const OnGpu<int64_t>& candidates,
                                       const OnGpu<int64_t>& groups, bool mutual,
                                       const std::vector<int64_t>& widths, const Place& place) {
  const Pairs pairs = pairs_of(queries, gallery, dimensions, candidates, groups);
  return at(place, [&](const Gpu&) {
    std::vector<GpuArray> scores;
    std::vector<Budget> budgets;
    for (const int64_t width : widths) {
      require(width >= 0 && width <= pairs.width, "a budget exceeds the candidates");
      const Buffer<float> buffer(candidates.shape(0) * width, 0);
      scores.push_back(array_of(buffer, place.first));
      scores.back().extents = {candidates.shape(0), width};
      budgets.push_back({width, buffer.data()});
    }
    const Method method = mutual ? Method::kMutual : Method::kSupport;
    score_pairs_on_gpu(pairs, method, budgets, interruptible(1));
    return scores;
  });
}

void bind_cuda(py::module_& module) {
  bind_gpu_array(module);
  module.attr("ARCHITECTURES") = WILDMATCH_ARCHITECTURES;
  module.def("device_count", &gpu_count);
  module.def("device_name", &gpu_name);
  module.def("free_bytes", [](const Place& place) {
    return at(place, [](const Gpu&) { return free_gpu_bytes(); });
  });
  module.def("is_sound", &is_sound<float>);
  module.def("is_sound", &is_sound<double>);
  module.def("rerank", &bind_rerank<OnGpu<float>>);
  module.def("rerank", &bind_rerank<OnGpu<double>>);
  module.def("rerank", &bind_rerank<Rows<float>>);
  module.def("rerank", &bind_rerank<Rows<double>>);
  module.def("mutual_graph", &bind_mutual_graph);
  module.def("is_symmetric", &bind_is_symmetric);
  module.def("k_core", &bind_k_core);
  module.def("chinese_whispers", &bind_chinese_whispers);
  module.def("score_pairs", &bind_score_pairs);
}

}  // namespace
}  // namespace wildmatch

PYBIND11_MODULE(WILDMATCH_MODULE, module) { wildmatch::bind_cuda(module); }
