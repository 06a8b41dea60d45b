#include "matching/nearest.h"

#include <algorithm>
#include <mutex>
#include <numeric>
#include <random>
#include <set>
#include <stdexcept>

#include "common/isa.h"

namespace wildmatch {
namespace {

struct NamedKernel {
  std::string name;
  const NearestKernel* kernel;
};

std::vector<NamedKernel> available_kernels() {
  std::vector<NamedKernel> kernels;
#if defined(WILDMATCH_SIMDE)
  kernels.push_back({"avx512_vnni", &kAvx512VnniKernel});
#elif defined(WILDMATCH_AVX512_VNNI)
  if (has_avx512_vnni()) kernels.push_back({"avx512_vnni", &kAvx512VnniKernel});
#endif
#if defined(WILDMATCH_AVX2)
  if (has_avx2()) kernels.push_back({"avx2", &kAvx2Kernel});
#endif
#if defined(WILDMATCH_NEON)
  if (has_neon_dot_product()) kernels.push_back({"neon", &kNeonKernel});
#endif
  kernels.push_back({"portable", &kPortableKernel});
  return kernels;
}

bool agrees_with_portable(const NearestKernel& kernel) {
  constexpr int kDimensions = 64, kQueryCount = 75, kGalleryCount = 53;
  // No descriptor can then be longer than kDescriptorScale.
  constexpr int kLargest = kDescriptorScale / 8;
  std::minstd_rand generator;
  std::vector<int8_t> values((kQueryCount + kGalleryCount) * kDimensions);
  for (int8_t& value : values) {
    value = static_cast<int8_t>(static_cast<int>(generator() % (2 * kLargest + 1)) - kLargest);
  }
  const Photo query{values.data(), nullptr, nullptr, kQueryCount};
  const Photo gallery{values.data() + kQueryCount * kDimensions, nullptr, nullptr, kGalleryCount};

  const auto answer = [&](const NearestKernel& of) {
    std::vector<int16_t> found(2 * kQueryCount);
    NearestFinder(of, query, kDimensions).find(gallery, found.data(), found.data() + kQueryCount);
    return found;
  };
  return answer(kernel) == answer(kPortableKernel);
}

}  // namespace

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const NamedKernel& entry : available_kernels()) names.push_back(entry.name);
  return names;
}

const NearestKernel& checked_kernel(const std::string& instruction_set) {
  static std::mutex mutex;
  static std::set<std::string> passed;
  const std::lock_guard<std::mutex> lock(mutex);
  for (const NamedKernel& entry : available_kernels()) {
    if (entry.name != instruction_set) continue;
    if (!passed.count(entry.name) && !agrees_with_portable(*entry.kernel)) {
      throw std::runtime_error("the " + entry.name + " kernel disagrees with the portable one");
    }
    passed.insert(entry.name);
    return *entry.kernel;
  }
  throw std::invalid_argument("instruction set " + instruction_set + " is not available");
}

NearestFinder::NearestFinder(const NearestKernel& kernel, const Photo& query, int dimensions)
    : kernel_(kernel), count_(query.count), dimensions_(dimensions) {
  const int width = kernel.panel_width, depth = kernel.depth;
  const int padded_count = (count_ + width - 1) / width * width;
  panels_.resize(padded_count * dimensions / sizeof(CacheLine));
  offsets_.resize(padded_count);
  of_query_.resize(padded_count);

  int8_t* values = reinterpret_cast<int8_t*>(panels_.data());
  for (int i = 0; i < padded_count; ++i) {
    const int8_t* descriptor = query.descriptors + std::min(i, count_ - 1) * dimensions;
    int8_t* lane = values + i / width * width * dimensions + i % width * depth;
    for (int offset = 0; offset < depth; ++offset) {
      for (int d = 0; d < dimensions; d += depth) lane[d * width + offset] = descriptor[d + offset];
    }
    offsets_[i] = -128 * std::accumulate(descriptor, descriptor + dimensions, 0);
  }
}

void NearestFinder::find(const Photo& gallery, int16_t* similarity, int16_t* partner) {
  if (count_ == 0 || gallery.count == 0) {
    std::fill_n(similarity, count_, kNoSimilarity);
    std::fill_n(partner, count_, kNoPartner);
    return;
  }
  std::fill(of_query_.begin(), of_query_.end(), INT32_MIN);
  of_gallery_.resize(gallery.count + kMaxTileRows);
  const Panels panels{reinterpret_cast<const int8_t*>(panels_.data()), offsets_.data(),
                      static_cast<int>(of_query_.size()), dimensions_};
  kernel_.find_maxima(panels, gallery, {of_query_.data(), of_gallery_.data()});

  constexpr int32_t kTaken = INT32_MAX;
  for (int i = 0; i < count_; ++i) {
    const int best = of_query_[i] >> kIndexBits;
    // Only descriptors longer than kDescriptorScale, from a forged file, could point past the end.
    const int nearest = std::min(kIndexMask - (of_query_[i] & kIndexMask), gallery.count - 1);
    const bool mutual = of_gallery_[nearest] == best;
    similarity[i] = static_cast<int16_t>(best);
    partner[i] = mutual ? static_cast<int16_t>(nearest) : kNoPartner;
    of_gallery_[nearest] = mutual ? kTaken : of_gallery_[nearest];
  }
}

}  // namespace wildmatch
