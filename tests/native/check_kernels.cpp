// Checks every available instruction set, and prints those that pass. Nearest neighbours must be
// those of the whole similarity matrix, and a transformer must give the portable kernel's bits.
// It needs no Python, so it runs under an emulator.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <random>

#include "matching/nearest.h"
#include "network/layers.h"

using namespace wildmatch;

namespace {

// Few dimensions in use give the largest values, and many ties.
std::vector<int8_t> draw(std::mt19937& generator, int count, int dimensions, int used) {
  std::normal_distribution<double> normal;
  std::vector<int8_t> values(count * dimensions);
  for (int i = 0; i < count; ++i) {
    std::vector<double> direction(used);
    double squared = 0;
    for (double& value : direction) {
      value = normal(generator);
      squared += value * value;
    }
    for (int d = 0; d < used; ++d) {
      values[i * dimensions + d] =
          static_cast<int8_t>(std::lround(kDescriptorScale * direction[d] / std::sqrt(squared)));
    }
  }
  return values;
}

std::vector<int16_t> reference(const Photo& query, const Photo& gallery, int dimensions) {
  const auto dot = [&](int i, int j) {
    int sum = 0;
    for (int d = 0; d < dimensions; ++d) {
      sum += query.descriptors[i * dimensions + d] * gallery.descriptors[j * dimensions + d];
    }
    return sum;
  };
  std::vector<int16_t> found(2 * query.count);
  std::vector<bool> taken(gallery.count);
  for (int i = 0; i < query.count; ++i) {
    int nearest = 0;
    for (int j = 0; j < gallery.count; ++j) {
      if (dot(i, j) > dot(i, nearest)) nearest = j;
    }
    const int best = dot(i, nearest);
    bool mutual = !taken[nearest];
    for (int other = 0; other < query.count; ++other) mutual &= dot(other, nearest) <= best;
    if (mutual) taken[nearest] = true;
    found[i] = static_cast<int16_t>(best);
    found[query.count + i] = mutual ? static_cast<int16_t>(nearest) : kNoPartner;
  }
  return found;
}

bool passes(const NearestKernel& kernel) {
  std::mt19937 generator(1);
  const int sizes[][2] = {{1, 1}, {1, 70}, {70, 1}, {33, 7}, {64, 48}, {131, 97}, {530, 13}};
  for (const int dimensions : {64, 80, 128, 256}) {
    for (const int used : {2, dimensions}) {
      for (const auto& [query_count, gallery_count] : sizes) {
        const auto left = draw(generator, query_count, dimensions, used);
        const auto right = draw(generator, gallery_count, dimensions, used);
        const Photo query{left.data(), nullptr, nullptr, query_count};
        const Photo gallery{right.data(), nullptr, nullptr, gallery_count};
        std::vector<int16_t> found(2 * query_count);
        NearestFinder(kernel, query, dimensions)
            .find(gallery, found.data(), found.data() + query_count);
        if (found != reference(query, gallery, dimensions)) return false;
      }
    }
  }
  return true;
}

class RandomLayer {
 public:
  RandomLayer(std::mt19937& generator, int inputs, int outputs)
      : inputs_(inputs), panels_(inputs * outputs), steps_(outputs, 0.004f), sums_(outputs) {
    std::uniform_int_distribution<int> level(-kLargestWeight, kLargestWeight);
    for (int i = 0; i < inputs * outputs; ++i) {
      panels_[i] = static_cast<int8_t>(level(generator));
      sums_[i / (inputs * kPanelWidth) * kPanelWidth + i / 4 % kPanelWidth] += panels_[i];
    }
  }

  Weights weights() {
    const auto outputs = static_cast<int64_t>(sums_.size());
    return {panels_.data(), steps_.data(), steps_.data(), sums_.data(), inputs_, outputs};
  }

 private:
  int inputs_;
  std::vector<int8_t> panels_;
  std::vector<float> steps_;
  std::vector<int32_t> sums_;
};

std::vector<float> transformed(const LayerKernel& kernel, int count) {
  constexpr int kWidth = 2 * kPanelWidth, kWide = 3 * kWidth;
  std::mt19937 generator(2);
  RandomLayer first(generator, kWidth, kWide), second(generator, kWidth, kWidth);
  RandomLayer widen(generator, kWidth, kWide), narrow(generator, kWide, kWidth);
  const Block block{first.weights(), second.weights(), widen.weights(), narrow.weights()};
  std::vector<float> tokens(count * kWidth), projected(count * kWide);
  std::normal_distribution<float> normal;
  for (float& value : tokens) value = normal(generator);
  Layers(kernel).transform({tokens.data(), count, kWidth, kWidth}, {block, block}, 1e-6f,
                           {projected.data(), count, kWide, kWide});
  return tokens;
}

bool passes(const LayerKernel& kernel) {
  for (const int count : {1, 7, 64, 101}) {
    if (transformed(kernel, count) != transformed(kPortableLayers, count)) return false;
  }
  return true;
}

}  // namespace

int main() {
  for (const std::string& name : instruction_sets()) {
    if (!passes(checked_kernel(name)) || !passes(layer_kernel(name))) {
      std::fprintf(stderr, "%s disagrees with the reference\n", name.c_str());
      return 1;
    }
    std::puts(name.c_str());
  }
}
