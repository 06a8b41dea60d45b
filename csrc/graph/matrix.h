// A view of a square matrix, on the processor or the GPU.
#pragma once

#include <cmath>
#include <cstring>
#include <limits>

#include "graph/entries.h"

namespace wildmatch {

// Compressed rows whose columns ascend. With `starts` null it is dense.
template <typename T>
struct Matrix {
  int32_t size;
  const int64_t* starts;
  const int32_t* columns;
  const T* values;

  WILDMATCH_SHARED int64_t length(int32_t row) const {
    return starts ? starts[row + 1] - starts[row] : size;
  }

  WILDMATCH_SHARED const int32_t* columns_of(int32_t row) const { return columns + starts[row]; }

  template <typename Visit>
  WILDMATCH_SHARED void for_each_in_row(int32_t row, const Visit& visit) const {
    if (starts) {
      for (int64_t e = starts[row], end = starts[row + 1]; e < end; ++e) {
        visit(columns[e], values[e]);
      }
    } else {
      const T* dense = values + int64_t{row} * size;
      for (int32_t column = 0, end = size; column < end; ++column) visit(column, dense[column]);
    }
  }

  // A value from 0 up that `count` entries of the row are above, if it is above 0 itself.
  WILDMATCH_SHARED T floor_for([[maybe_unused]] int32_t row, [[maybe_unused]] int64_t count) const {
#if !defined(WILDMATCH_FOR_GPU)
    constexpr int32_t kLanes = 128;  // Each has one entry that reaches its maximum.
    if (starts || count >= kLanes) return 0;
    T maxima[kLanes] = {};
    const T* dense = values + int64_t{row} * size;
    for (int32_t left = size; left >= kLanes; left -= kLanes, dense += kLanes) {
      for (int32_t i = 0; i < kLanes; ++i) maxima[i] = dense[i] > maxima[i] ? dense[i] : maxima[i];
    }
    std::nth_element(maxima, maxima + kLanes - count, maxima + kLanes);
    return std::nextafter(maxima[kLanes - count], T{0});
#else
    return 0;
#endif
  }

  // Passes over most values that are finite and at most `least`, which `visit` may raise.
  template <typename Visit>
  WILDMATCH_SHARED void for_each_above(int32_t row, const T& least, const Visit& visit) const {
    if (starts) return for_each_in_row(row, visit);
    constexpr int32_t kRun = 32;  // It is tested without branches, and so on vectors.
    const T* dense = values + int64_t{row} * size;
    int32_t column = 0;
    for (; size - column >= kRun; column += kRun) {
      const T bound = least, lowest = std::numeric_limits<T>::lowest();
      int32_t passed = 0;
      for (int32_t i = 0; i < kRun; ++i) {
        passed += (dense[int64_t{column} + i] <= bound) & (dense[int64_t{column} + i] >= lowest);
      }
      for (int32_t i = 0; passed < kRun && i < kRun; ++i) visit(column + i, dense[column + i]);
    }
    for (; column < size; ++column) visit(column, dense[column]);
  }

  // A zero is no edge, and nor is the diagonal.
  template <typename Visit>
  WILDMATCH_SHARED void for_each_edge(int32_t node, const Visit& visit) const {
    for_each_in_row(node, [&](int32_t other, T weight) {
      if (weight != 0 && other != node) visit(other, weight);
    });
  }

  WILDMATCH_SHARED T at(int32_t row, int32_t column) const {
    if (!starts) return values[int64_t{row} * size + column];
    const int64_t place = place_of(column, columns_of(row), length(row));
    return place < 0 ? 0 : values[starts[row] + place];
  }
};

using Graph = Matrix<float>;

// A stage makes a new matrix row by row, through `build_rows` of sparse.h or gpu_sparse.cuh. It has
// room(row), the entries that it may use, and operator()(row, scratch), which leaves the row at the
// front of the scratch and returns its length, or this.
constexpr int64_t kNotFinite = -1;

template <typename T>
WILDMATCH_SHARED bool is_finite(T value) {
  return value - value == 0;
}

// The finaliser of SplitMix64.
constexpr uint64_t mix(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9u;
  x = (x ^ (x >> 27)) * 0x94d049bb133111ebu;
  return x ^ (x >> 31);
}

// A checksum in which an edge cancels its mirror image, so a symmetric graph's nodes sum to 0.
WILDMATCH_SHARED inline uint64_t imbalance(const Graph& graph, int32_t node, bool with_weights) {
  uint64_t sum = 0;
  graph.for_each_edge(node, [&](int32_t other, float weight) {
    uint32_t bits = 0;
    if (with_weights) memcpy(&bits, &weight, sizeof bits);
    const uint64_t low = std::min(node, other), high = std::max(node, other);
    const uint64_t hash = mix((low << 32 | high) + bits * 0x9e3779b97f4a7c15u);
    sum += hash * static_cast<uint64_t>(2 * (node < other) - 1);
  });
  return sum;
}

}  // namespace wildmatch
