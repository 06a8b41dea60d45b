#include "bindings/common.h"
#include "features/histograms.h"
#include "features/peaks.h"

namespace wildmatch {
namespace {

Array<float> bind_histograms(const Array<float>& grey, const Array<float>& taps,
                             const Array<float>& places) {
  require(grey.ndim() == 2 && grey.size() && grey.shape(0) % 2 == 0 && grey.shape(1) % 2 == 0,
          "the picture must have two even sides");
  require(taps.ndim() == 1 && taps.size() % 2, "the blur must have an odd number of taps");
  require(places.ndim() == 2 && places.shape(1) == 2, "places must have shape (n, 2)");
  Array<float> histograms({places.shape(0), py::ssize_t{kOrientations}});
  float* written = histograms.mutable_data();
  unlocked([&] {
    orientation_histograms({grey.data(), grey.shape(0), grey.shape(1)}, taps.data(), taps.size(),
                           places.data(), places.shape(0), written);
  });
  return histograms;
}

Array<float> bind_peaks(const Array<float>& contrast, int radius, float least) {
  require(contrast.ndim() == 2 && radius > 0, "peaks need a picture and a radius above 0");
  const std::vector<Peak> peaks = unlocked([&] {
    return find_peaks({contrast.data(), contrast.shape(0), contrast.shape(1)}, radius, least);
  });
  return Array<float>({static_cast<py::ssize_t>(peaks.size()), py::ssize_t{3}},
                      reinterpret_cast<const float*>(peaks.data()));
}

}  // namespace

void bind_features(py::module_& module) {
  module.def("orientation_histograms", &bind_histograms);
  module.def("find_peaks", &bind_peaks);
}

}  // namespace wildmatch
