#include <algorithm>
#include <tuple>

#include "bindings/common.h"
#include "matching/nearest.h"
#include "matching/score_pairs.h"

namespace wildmatch {
namespace {

using Segment = std::tuple<Array<int8_t>, Array<float>, Array<float>>;
using Bank = std::tuple<std::vector<Segment>, Array<int64_t>>;

std::vector<Photo> photos_of(const Bank& bank, int dimensions) {
  const auto& [segments, spans] = bank;
  for (const auto& [descriptors, keypoints, weights] : segments) {
    require(descriptors.ndim() == 2 && descriptors.shape(1) == dimensions &&
                keypoints.size() == 2 * descriptors.shape(0) &&
                weights.size() == descriptors.shape(0),
            "a bank's arrays do not fit together");
  }
  require(spans.ndim() == 2 && spans.shape(1) == 3, "a bank's spans must be (photos, 3)");
  std::vector<Photo> photos;
  for (py::ssize_t row = 0; row < spans.shape(0); ++row) {
    const int64_t segment = spans.at(row, 0), start = spans.at(row, 1), count = spans.at(row, 2);
    require(segment >= 0 && segment < static_cast<int64_t>(segments.size()), "no such segment");
    const auto& [descriptors, keypoints, weights] = segments[segment];
    require(start >= 0 && count >= 0 && count <= kMaxKeypoints && start <= weights.size() - count,
            "a photo lies outside its bank");
    photos.push_back({descriptors.data() + start * dimensions, keypoints.data() + 2 * start,
                      weights.data() + start, static_cast<int>(count)});
  }
  return photos;
}

Pairs pairs_of(const Bank& queries, const Bank& gallery, int dimensions,
               const Array<int64_t>& candidates, const Array<int64_t>& groups) {
  require(candidates.ndim() == 2, "candidates must be (queries, k)");
  Pairs pairs{photos_of(queries, dimensions),
              photos_of(gallery, dimensions),
              dimensions,
              candidates.data(),
              candidates.shape(1),
              groups.data()};
  require(static_cast<size_t>(candidates.shape(0)) == pairs.queries.size() &&
              static_cast<size_t>(groups.size()) == pairs.gallery.size(),
          "candidates or groups do not fit the banks");
  return pairs;
}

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
