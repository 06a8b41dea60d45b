// The graph of edges that reach `threshold`, and are among the `neighbours` strongest of both their
// ends (0 for no limit). An edge weighs the mean of its two entries, so the result is symmetric.
#pragma once

#include "graph/matrix.h"

namespace wildmatch {

Sparse mutual_graph(const Graph& similarity, float threshold, int32_t neighbours,
                    const Workers& workers);

}  // namespace wildmatch
