#include "network/layers.h"

#include <algorithm>

#include "matching/nearest.h"

namespace wildmatch {
namespace {

constexpr int64_t kQueriesAtOnce = 2 * kTileRows;  // Their logits stay in the first-level cache.

int64_t rounded_up(int64_t count, int64_t step) { return (count + step - 1) / step * step; }

Rows columns_of(const Rows& rows, int64_t first, int64_t width) {
  return {rows.values + first, rows.count, width, rows.stride};
}

Rows some_of(const Rows& rows, int64_t top, int64_t count) {
  return {rows.values + top * rows.stride, count, rows.width, rows.stride};
}

// A layer that is made of one head's keys or values. What pads it stays 0.
class HeadLayer {
 public:
  HeadLayer(int64_t inputs, int64_t outputs)
      : inputs_(inputs),
        lines_(inputs * outputs / sizeof(CacheLine)),
        steps_(outputs),
        biases_(outputs),
        sums_(outputs) {}

  Weights weights() {
    return {reinterpret_cast<int8_t*>(lines_.data()),
            steps_.data(),
            biases_.data(),
            sums_.data(),
            inputs_,
            static_cast<int64_t>(sums_.size())};
  }

 private:
  struct alignas(64) CacheLine {
    int8_t bytes[64];
  };

  int64_t inputs_;
  std::vector<CacheLine> lines_;
  std::vector<float> steps_, biases_;
  std::vector<int32_t> sums_;
};

}  // namespace

const LayerKernel& layer_kernel(const std::string& instruction_set) {
  checked_kernel(instruction_set);
#if defined(WILDMATCH_AVX512_VNNI)
  if (instruction_set == "avx512_vnni") return kAvx512VnniLayers;
#endif
#if defined(WILDMATCH_AVX2)
  if (instruction_set == "avx2") return kAvx2Layers;
#endif
#if defined(WILDMATCH_NEON)
  if (instruction_set == "neon") return kNeonLayers;
#endif
  return kPortableLayers;
}

Levels Layers::levels_for(int64_t count, int64_t width) {
  const auto size = static_cast<size_t>(rounded_up(count, kTileRows) * width);
  levels_.resize(std::max(levels_.size(), size));
  steps_.resize(count);
  lows_.resize(count);
  return {levels_.data(), steps_.data(), lows_.data(), count, width};
}

void Layers::linear(const Rows& rows, float epsilon, const Weights& weights, Finish finish,
                    const Rows& to) {
  const Levels levels = levels_for(rows.count, rows.width);
  kernel_.round_rows(rows, epsilon, levels);
  kernel_.multiply(levels, weights, finish, to);
}

void Layers::attend(const Rows& queries, const Rows& keys, const Rows& values, const Rows& to) {
  const int64_t padded = rounded_up(keys.count, kPanelWidth);
  HeadLayer of_keys(kPanelWidth, padded), of_values(padded, kPanelWidth);
  logits_.resize(kQueriesAtOnce * padded);
  for (int64_t first = 0; first < queries.width; first += kPanelWidth) {
    const auto head = [&](const Rows& rows) { return columns_of(rows, first, kPanelWidth); };
    kernel_.round_keys(head(keys), of_keys.weights());
    kernel_.round_values(head(values), of_values.weights());
    for (int64_t top = 0; top < queries.count; top += kQueriesAtOnce) {
      const int64_t count = std::min(kQueriesAtOnce, queries.count - top);
      const Rows logits{logits_.data(), count, keys.count, padded};
      linear(some_of(head(queries), top, count), 0, of_keys.weights(), Finish::kStore, logits);
      const Levels chances = levels_for(count, padded);
      kernel_.round_softmax(logits, chances);
      kernel_.multiply(chances, of_values.weights(), Finish::kStore, some_of(head(to), top, count));
    }
  }
}

void Layers::transform(const Rows& tokens, const std::vector<Block>& blocks, float epsilon,
                       const Rows& projected) {
  const int64_t count = tokens.count, width = tokens.width;
  std::vector<float> hidden;
  for (const Block& block : blocks) {
    const int64_t wide_width = block.widen.outputs;
    hidden.resize(count * std::max(width, wide_width));
    const Rows attended{hidden.data(), count, width, width};
    const Rows wide{hidden.data(), count, wide_width, wide_width};
    linear(tokens, epsilon, block.queries_keys_values, Finish::kStore, projected);
    attend(columns_of(projected, 0, width), columns_of(projected, width, width),
           columns_of(projected, 2 * width, width), attended);
    linear(attended, 0, block.after_attention, Finish::kAdd, tokens);
    linear(tokens, epsilon, block.widen, Finish::kGelu, wide);
    linear(wide, 0, block.narrow, Finish::kAdd, tokens);
  }
}

}  // namespace wildmatch
