#include <memory>
#include <tuple>

#include "bindings/common.h"
#include "graph/chinese_whispers.h"
#include "graph/k_core.h"
#include "graph/neighbours.h"
#include "graph/rerank.h"

namespace wildmatch {
namespace {

template <typename T>
using Rows = std::tuple<Array<int64_t>, Array<int32_t>, Array<T>>;

template <typename T>
Matrix<T> matrix_of(const Rows<T>& rows) {
  const auto& [starts, columns, values] = rows;
  require(starts.size() > 0 && starts.size() <= INT32_MAX && columns.size() == values.size(),
          "the matrix's arrays do not fit together");
  const auto size = static_cast<int32_t>(starts.size() - 1);
  check_indices(size, starts.data(), columns.data(), columns.size());
  return {size, starts.data(), columns.data(), values.data()};
}

template <typename T>
Matrix<T> matrix_of(const Array<T>& dense) {
  require(dense.ndim() == 2 && dense.shape(0) == dense.shape(1), "the matrix is not square");
  return {static_cast<int32_t>(dense.shape(0)), nullptr, nullptr, dense.data()};
}

template <typename T>
Array<T> without_copy(std::vector<T>&& values) {
  auto owned = std::make_unique<std::vector<T>>(std::move(values));
  const py::capsule owner(owned.get(), [](void* p) { delete static_cast<std::vector<T>*>(p); });
  const std::vector<T>* kept = owned.release();
  return Array<T>(static_cast<py::ssize_t>(kept->size()), kept->data(), owner);
}

Rows<float> rows_of(Sparse&& matrix) {
  return {without_copy(std::move(matrix.starts)), without_copy(std::move(matrix.columns)),
          without_copy(std::move(matrix.values))};
}

template <typename Input>
Rows<float> bind_rerank(const Input& input, int32_t k1, int32_t k2, double lambda, int32_t keep,
                        int threads) {
  const auto similarity = matrix_of(input);
  const Reranking settings{k1, k2, lambda, keep};
  return rows_of(unlocked([&] { return rerank(similarity, settings, interruptible(threads)); }));
}

Rows<float> bind_mutual_graph(const Rows<float>& rows, float threshold, int32_t neighbours,
                              int threads) {
  const Graph graph = matrix_of(rows);
  return rows_of(
      unlocked([&] { return mutual_graph(graph, threshold, neighbours, interruptible(threads)); }));
}

bool bind_is_symmetric(const Rows<float>& rows, bool with_weights, int threads) {
  const Graph graph = matrix_of(rows);
  return unlocked([&] { return is_symmetric(graph, with_weights, interruptible(threads)); });
}

Array<bool> bind_k_core(const Rows<float>& rows, int32_t k, int threads) {
  const Graph graph = matrix_of(rows);
  Array<bool> in_core(graph.size);
  bool* flags = in_core.mutable_data();
  unlocked([&] { k_core(graph, k, flags, interruptible(threads)); });
  return in_core;
}

Array<int32_t> bind_chinese_whispers(const Rows<float>& rows, int32_t sweeps, uint64_t seed,
                                     int threads) {
  const Graph graph = matrix_of(rows);
  Array<int32_t> labels(graph.size);
  int32_t* numbers = labels.mutable_data();
  unlocked([&] { chinese_whispers(graph, sweeps, seed, numbers, interruptible(threads)); });
  return labels;
}

}  // namespace

void bind_graph(py::module_& module) {
  module.def("rerank", &bind_rerank<Array<float>>);
  module.def("rerank", &bind_rerank<Array<double>>);
  module.def("rerank", &bind_rerank<Rows<float>>);
  module.def("rerank", &bind_rerank<Rows<double>>);
  module.def("mutual_graph", &bind_mutual_graph);
  module.def("is_symmetric", &bind_is_symmetric);
  module.def("k_core", &bind_k_core);
  module.def("chinese_whispers", &bind_chinese_whispers);
}

}  // namespace wildmatch
