// score_pairs on the GPU. The pointers within `pairs` and `budgets` are to its memory.
#pragma once

#include "matching/score_pairs.h"

namespace wildmatch {

void score_pairs_on_gpu(const Pairs& pairs, Method method, const std::vector<Budget>& budgets,
                        const Workers& workers);

}  // namespace wildmatch
