// A transformer's layers in 8 bits. Each row of the input is rounded on a scale of its own, and so
// is each output's weights. Widths are multiples of kPanelWidth, and no Rows is empty.
#pragma once

#include <string>
#include <vector>

#include "network/layers_kernel.h"

namespace wildmatch {

// Throws as checked_kernel does.
const LayerKernel& layer_kernel(const std::string& instruction_set);

// Its norms have no weights: they are folded into the layers that follow them.
struct Block {
  Weights queries_keys_values, after_attention, widen, narrow;
};

// Keeps its working memory from one call to the next.
class Layers {
 public:
  explicit Layers(const LayerKernel& kernel) : kernel_(kernel) {}

  void linear(const Rows& rows, float epsilon, const Weights& weights, Finish finish,
              const Rows& to);

  // softmax(queries x keys / 8) x values, for each head of kPanelWidth columns.
  void attend(const Rows& queries, const Rows& keys, const Rows& values, const Rows& to);

  // A vision transformer's blocks, in place. `projected` ends as the last one's first layer left
  // it.
  void transform(const Rows& tokens, const std::vector<Block>& blocks, float epsilon,
                 const Rows& projected);

 private:
  Levels levels_for(int64_t count, int64_t width);

  const LayerKernel& kernel_;
  std::vector<uint8_t> levels_;
  std::vector<float> steps_, lows_, logits_;
};

}  // namespace wildmatch
