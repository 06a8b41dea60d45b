// k-reciprocal re-ranking (Zhong et al. 2017): (1 - lambda) M / (2 - M) + lambda S, where M is the
// overlap of two rows' weighted neighbourhoods. The diagonal of S is taken to be 1.
// It throws std::invalid_argument at a value that is not finite.
#pragma once

#include "graph/matrix.h"

namespace wildmatch {

struct Reranking {
  int32_t k1, k2;
  double lambda;
  int32_t keep;  // The most entries in a row of the result, or 0 for all.
};

template <typename T>
Sparse rerank(const Matrix<T>& similarity, const Reranking& settings, const Workers& workers);

}  // namespace wildmatch
