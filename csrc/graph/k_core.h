// Marks the largest set of nodes that each have k neighbours within it. The graph is symmetric.
#pragma once

#include "graph/sparse.h"

namespace wildmatch {

void k_core(const Graph& graph, int32_t k, bool* in_core, const Workers& workers);

}  // namespace wildmatch
