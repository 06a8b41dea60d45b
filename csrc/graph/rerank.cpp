#include "graph/rerank.h"

#include <cmath>
#include <limits>
#include <stdexcept>

#include "graph/tally.h"

namespace wildmatch {
namespace {

// Each row's own index, and then its nearest, in that order. This is the only pass over all of S.
template <typename T>
Sparse nearest_lists(const Matrix<T>& similarity, size_t count, const Workers& workers) {
  return build_rows(similarity.size, workers, [&](int32_t begin, int32_t end, Sparse& part) {
    std::vector<Entry> best;
    for (int32_t row = begin; row < end; ++row) {
      best.clear();
      T least = 0;
      similarity.for_each_in_row(row, [&](int32_t column, T value) {
        if (value <= least && value >= std::numeric_limits<T>::lowest()) return;
        if (!std::isfinite(value)) throw std::invalid_argument("there is a NaN or an infinity");
        if (column == row) return;
        best.push_back({column, value});
        if (best.size() < 3 * count) return;
        keep_strongest(best, count);
        least = static_cast<T>(best.back().value);
      });
      keep_strongest(best, count);
      std::sort(best.begin(), best.end(), stronger);
      best.insert(best.begin(), {row, 1});
      part.add_row(best);
    }
  });
}

// R(i, k): those of i and its k nearest that have i among their own.
Sparse reciprocal_sets(const Sparse& nearest, int64_t k, const Workers& workers) {
  const auto first = [&](int32_t row) { return nearest.columns.data() + nearest.starts[row]; };
  const auto last = [&](int32_t row) { return first(row) + std::min(k + 1, nearest.length(row)); };
  return build_rows(nearest.size(), workers, [&](int32_t begin, int32_t end, Sparse& part) {
    std::vector<Entry> set;
    for (int32_t row = begin; row < end; ++row) {
      set.clear();
      std::for_each(first(row), last(row), [&](int32_t other) {
        if (std::count(first(other), last(other), row)) set.push_back({other, 1});
      });
      part.add_row(set);
    }
  });
}

// v: weights exp(S - 1) on the expanded set R*, scaled to sum to 1.
template <typename T>
Sparse neighbourhoods(const Matrix<T>& similarity, const Sparse& nearest, int64_t k1,
                      const Workers& workers) {
  const Sparse wide = reciprocal_sets(nearest, k1, workers);
  const Sparse narrow = reciprocal_sets(nearest, (k1 + 1) / 2, workers);
  return build_rows(nearest.size(), workers, [&](int32_t begin, int32_t end, Sparse& part) {
    std::vector<int32_t> own, expanded;
    std::vector<Entry> weights;
    for (int32_t row = begin; row < end; ++row) {
      own.assign(wide.columns.begin() + wide.starts[row],
                 wide.columns.begin() + wide.starts[row + 1]);
      std::sort(own.begin(), own.end());
      expanded = own;
      for (const int32_t member : own) {
        const size_t before = expanded.size();
        narrow.view().for_each_in_row(member, [&](int32_t other, float) {
          if (!std::binary_search(own.begin(), own.end(), other)) expanded.push_back(other);
        });
        const auto outside = static_cast<int64_t>(expanded.size() - before);
        if (3 * outside >= narrow.length(member)) expanded.resize(before);
      }
      std::sort(expanded.begin(), expanded.end());
      expanded.erase(std::unique(expanded.begin(), expanded.end()), expanded.end());

      weights.clear();
      double total = 0;
      for (const int32_t other : expanded) {
        weights.push_back({other, other == row ? 1 : std::exp(similarity.at(row, other) - 1.0)});
        total += weights.back().value;
      }
      for (Entry& weight : weights) weight.value /= total;
      part.add_row(weights);
    }
  });
}

// The mean of v over the first k2 of each row's list.
Sparse averaged(const Sparse& vectors, const Sparse& nearest, int64_t k2, const Workers& workers) {
  return build_rows(nearest.size(), workers, [&](int32_t begin, int32_t end, Sparse& part) {
    Tally<double> sums;
    std::vector<Entry> mean;
    for (int32_t row = begin; row < end; ++row) {
      const int64_t count = std::min(k2, nearest.length(row));
      const int32_t* members = nearest.columns.data() + nearest.starts[row];
      int64_t terms = 0;
      for (int64_t i = 0; i < count; ++i) terms += vectors.length(members[i]);
      sums.reset(terms);
      for (int64_t i = 0; i < count; ++i) {
        vectors.view().for_each_in_row(members[i], [&](int32_t j, float v) { sums[j] += v; });
      }
      mean.clear();
      sums.for_each([&](int32_t j, double sum) { mean.push_back({j, sum / count}); });
      part.add_row(mean);
    }
  });
}

}  // namespace

template <typename T>
Sparse rerank(const Matrix<T>& similarity, const Reranking& settings, const Workers& workers) {
  const int32_t k1 = settings.k1, k2 = settings.k2, keep = settings.keep;
  if (k1 < 1 || k2 < 1 || keep < 0) throw std::invalid_argument("k1, k2 or keep is too small");
  const Sparse nearest = nearest_lists(similarity, std::max({k1, k2, keep}), workers);
  const Sparse vectors =
      averaged(neighbourhoods(similarity, nearest, k1, workers), nearest, k2, workers);
  const Sparse inverted = transposed(vectors);

  return build_rows(similarity.size, workers, [&](int32_t begin, int32_t end, Sparse& part) {
    Tally<double> overlaps;
    std::vector<int32_t> similar;
    std::vector<Entry> result;
    for (int32_t row = begin; row < end; ++row) {
      // With no overlap the result is lambda S, so only the most similar can be kept.
      similar.clear();
      const auto add_similar = [&](int32_t other, double) { similar.push_back(other); };
      if (keep) {
        nearest.view().for_each_in_row(row, add_similar);
      } else {
        similarity.for_each_edge(row, add_similar);
      }
      auto terms = static_cast<int64_t>(similar.size());
      vectors.view().for_each_in_row(row, [&](int32_t j, float) { terms += inverted.length(j); });
      overlaps.reset(std::min<int64_t>(terms, similarity.size));
      for (const int32_t other : similar) overlaps[other] = 0;
      vectors.view().for_each_in_row(row, [&](int32_t j, float own) {
        inverted.view().for_each_in_row(
            j, [&](int32_t other, float theirs) { overlaps[other] += std::min(own, theirs); });
      });

      result.clear();
      overlaps.for_each([&](int32_t other, double overlap) {
        const double blend = (1 - settings.lambda) * overlap / (2 - overlap) +
                             settings.lambda * similarity.at(row, other);
        const float value = other == row ? 1 : static_cast<float>(blend);
        if (value > 0 || (value < 0 && !keep)) result.push_back({other, value});
      });
      if (keep) keep_strongest(result, keep);
      std::sort(result.begin(), result.end(),
                [](const Entry& a, const Entry& b) { return a.column < b.column; });
      part.add_row(result);
    }
  });
}

template Sparse rerank(const Matrix<float>&, const Reranking&, const Workers&);
template Sparse rerank(const Matrix<double>&, const Reranking&, const Workers&);

}  // namespace wildmatch
