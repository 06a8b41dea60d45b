// k-reciprocal re-ranking (Zhong et al. 2017): (1 - lambda) M / (2 - M) + lambda S, where M is the
// overlap of two rows' weighted neighbourhoods. The diagonal of S is taken to be 1.
// It throws std::invalid_argument at a value that is not finite.
#pragma once

#include <cmath>
#include <limits>
#include <stdexcept>

#include "graph/matrix.h"

namespace wildmatch {

struct Reranking {
  int32_t k1, k2;
  double lambda;
  int32_t keep;  // The most entries in a row of the result, or 0 for all.
};

// Each row's own index, and then its nearest, in that order. This is the only pass over all of S.
template <typename T>
struct NearestLists {
  Matrix<T> similarity;
  int64_t count;

  WILDMATCH_SHARED int64_t room(int32_t row) const {
    return 1 + std::min(3 * count, similarity.length(row));
  }

  WILDMATCH_SHARED int64_t operator()(int32_t row, const Scratch& scratch) const {
    Entry* best = scratch.entries + 1;
    int64_t held = 0;
    bool finite = true;
    T least = similarity.floor_for(row, count + 1);  // The diagonal may be one of them.
    similarity.for_each_above(row, least, [&](int32_t column, T value) {
      if (value <= least && value >= std::numeric_limits<T>::lowest()) return;
      finite &= is_finite(value);
      if (column == row || !finite) return;
      best[held++] = {column, value};
      if (held < 3 * count) return;
      held = keep_strongest(best, held, count);
      least = static_cast<T>(best[held - 1].value);
    });
    held = keep_strongest(best, held, count);
    sort_items(best, held, Stronger{});
    scratch.entries[0] = {row, 1};
    return finite ? held + 1 : kNotFinite;
  }
};

// R(i, k): those of i and its k nearest that have i among their own.
struct ReciprocalSets {
  Graph nearest;
  int64_t k;

  WILDMATCH_SHARED int64_t room(int32_t row) const { return std::min(k + 1, nearest.length(row)); }

  WILDMATCH_SHARED int64_t operator()(int32_t row, const Scratch& scratch) const {
    int64_t held = 0;
    for (int64_t i = 0; i < scratch.room; ++i) {
      const int32_t other = nearest.columns_of(row)[i], *theirs = nearest.columns_of(other);
      int32_t found = 0;
      for (int64_t j = 0, end = room(other); j < end; ++j) found |= theirs[j] == row;
      if (found) scratch.entries[held++] = {other, 1};
    }
    return held;
  }
};

// v: weights exp(S - 1) on the expanded set R*, scaled to sum to 1.
template <typename T>
struct Neighbourhoods {
  Matrix<T> similarity;
  Graph wide, narrow;

  WILDMATCH_SHARED int64_t room(int32_t row) const {
    int64_t most = 0;
    wide.for_each_in_row(row, [&](int32_t member, float) { most += 1 + narrow.length(member); });
    return most;
  }

  WILDMATCH_SHARED int64_t operator()(int32_t row, const Scratch& scratch) const {
    int32_t* expanded = scratch.numbers;
    int64_t count = 0;
    wide.for_each_in_row(row, [&](int32_t member, float) { expanded[count++] = member; });
    const int64_t own = count;
    sort_items(expanded, own, Ascending{});
    for (int64_t i = 0; i < own; ++i) {
      const int64_t before = count;
      narrow.for_each_in_row(expanded[i], [&](int32_t other, float) {
        if (place_of(other, expanded, own) < 0) expanded[count++] = other;
      });
      if (3 * (count - before) >= narrow.length(expanded[i])) count = before;
    }
    if (count > own) sort_items(expanded, count, Ascending{});

    int64_t held = 0;
    double total = 0;
    for (int64_t i = 0; i < count; ++i) {
      const int32_t other = expanded[i];
      if (i > 0 && other == expanded[i - 1]) continue;
      scratch.entries[held] = {other, other == row ? 1 : exp(similarity.at(row, other) - 1.0)};
      total += scratch.entries[held++].value;
    }
    for (int64_t i = 0; i < held; ++i) scratch.entries[i].value /= total;
    return held;
  }
};

// The mean of v over the first k2 of each row's list.
struct Means {
  Graph vectors, nearest;
  int64_t k2;

  WILDMATCH_SHARED int64_t members(int32_t row) const { return std::min(k2, nearest.length(row)); }

  WILDMATCH_SHARED int64_t room(int32_t row) const {
    int64_t terms = 0;
    for (int64_t i = 0; i < members(row); ++i) terms += vectors.length(nearest.columns_of(row)[i]);
    return std::min<int64_t>(terms, vectors.size);
  }

  WILDMATCH_SHARED int64_t operator()(int32_t row, const Scratch& scratch) const {
    Tally sums(scratch);
    for (int64_t i = 0; i < members(row); ++i) {
      vectors.for_each_in_row(nearest.columns_of(row)[i],
                              [&](int32_t j, float v) { sums[j] += v; });
    }
    for (int64_t i = 0; i < sums.size(); ++i) scratch.entries[i].value /= members(row);
    return sums.size();
  }
};

template <typename T>
struct Blends {
  Matrix<T> similarity;
  Graph nearest, vectors, inverted;
  Reranking settings;

  WILDMATCH_SHARED int64_t room(int32_t row) const {
    int64_t terms = settings.keep ? nearest.length(row) : similarity.length(row);
    vectors.for_each_in_row(row, [&](int32_t j, float) { terms += inverted.length(j); });
    return std::min<int64_t>(terms, similarity.size);
  }

  WILDMATCH_SHARED int64_t operator()(int32_t row, const Scratch& scratch) const {
    Tally overlaps(scratch);
    // With no overlap the result is lambda S, so only the most similar can be kept.
    const auto add_similar = [&](int32_t other, double) { overlaps[other] = 0; };
    if (settings.keep) {
      nearest.for_each_in_row(row, add_similar);
    } else {
      similarity.for_each_edge(row, add_similar);
    }
    vectors.for_each_in_row(row, [&](int32_t j, float own) {
      inverted.for_each_in_row(
          j, [&](int32_t other, float theirs) { overlaps[other] += std::min(own, theirs); });
    });

    int64_t held = 0;
    for (int64_t i = 0; i < overlaps.size(); ++i) {
      const auto [other, overlap] = scratch.entries[i];
      const double blend = (1 - settings.lambda) * overlap / (2 - overlap) +
                           settings.lambda * similarity.at(row, other);
      const float value = other == row ? 1 : static_cast<float>(blend);
      if (value > 0 || (value < 0 && !settings.keep)) scratch.entries[held++] = {other, value};
    }
    if (settings.keep) held = keep_strongest(scratch.entries, held, settings.keep);
    sort_items(scratch.entries, held, Ascending{});
    return held;
  }
};

// `machine` is the processor's Workers, or a Gpu.
template <typename T, typename Machine>
auto rerank(const Matrix<T>& similarity, const Reranking& settings, const Machine& machine) {
  const int64_t k1 = settings.k1, k2 = settings.k2, keep = settings.keep;
  if (k1 < 1 || k2 < 1 || keep < 0) throw std::invalid_argument("k1, k2 or keep is too small");
  const auto run = [&](const auto& stage) { return build_rows(similarity.size, stage, machine); };
  const auto lists = run(NearestLists<T>{similarity, std::max({k1, k2, keep})});
  const Graph nearest = lists.view();
  auto vectors = run(Neighbourhoods<T>{similarity, run(ReciprocalSets{nearest, k1}).view(),
                                       run(ReciprocalSets{nearest, (k1 + 1) / 2}).view()});
  vectors = run(Means{vectors.view(), nearest, k2});
  return run(Blends<T>{similarity, nearest, vectors.view(), transposed(vectors).view(), settings});
}

}  // namespace wildmatch
