#include <algorithm>

#include "bindings/banks.h"
#include "matching/nearest.h"
#include "matching/score_pairs.h"

namespace wildmatch {
namespace {

using Bank = BankOf<Array<int8_t>, Array<float>>;

std::vector<Array<float>> bind_score_pairs(const Bank& queries, const Bank& gallery, int dimensions,
                                           const Array<int64_t>& candidates,
                                           const Array<int64_t>& groups, bool mutual,
                                           const std::vector<py::ssize_t>& widths,
                                           const std::string& instruction_set, int threads) {
  const Pairs pairs = pairs_of(queries, gallery, dimensions, candidates, groups);
  std::vector<Array<float>> scores;
  std::vector<Budget> budgets;
  for (const py::ssize_t width : widths) {
    Array<float>& array = scores.emplace_back(std::vector<py::ssize_t>{candidates.shape(0), width});
    std::fill_n(array.mutable_data(), array.size(), 0.0f);
    budgets.push_back({width, array.mutable_data()});
  }
  {
    const py::gil_scoped_release unlocked;
    score_pairs(pairs, mutual ? Method::kMutual : Method::kSupport, budgets,
                checked_kernel(instruction_set), interruptible(threads));
  }
  return scores;
}

Array<Correspondence> bind_correspondences(const Bank& queries, const Bank& gallery, int dimensions,
                                           const Array<int64_t>& candidates,
                                           const Array<int64_t>& groups,
                                           const std::string& instruction_set, int threads) {
  const Pairs pairs = pairs_of(queries, gallery, dimensions, candidates, groups);
  std::vector<Correspondence> found;
  {
    const py::gil_scoped_release unlocked;
    found = find_correspondences(pairs, checked_kernel(instruction_set), interruptible(threads));
  }
  return Array<Correspondence>(static_cast<py::ssize_t>(found.size()), found.data());
}

}  // namespace

void bind_matching(py::module_& module) {
  PYBIND11_NUMPY_DTYPE(Correspondence, pair, query_keypoint, gallery_keypoint, score);
  module.def("instruction_sets", &instruction_sets);
  module.def("check_instruction_set", [](const std::string& name) { checked_kernel(name); });
  module.def("score_pairs", &bind_score_pairs);
  module.def("find_correspondences", &bind_correspondences);
}

}  // namespace wildmatch
