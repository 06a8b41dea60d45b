// What each instruction set implements of a transformer's layers. All return the same bits.
// As in matching/nearest_kernel.h, those files must not use the standard library's templates.
#pragma once

#include <cstdint>

namespace wildmatch {

constexpr int kPanelWidth = 64;  // Outputs whose weights lie together. A head has as many.
constexpr int kTileRows = 6;
constexpr int kLargestWeight = 63;  // With 8 bits, AVX2's sums of two products would saturate.

struct Rows {
  float* values;
  int64_t count, width, stride;
};

// Rows in 8 bits: a value is its row's low, plus its level times its row's step.
struct Levels {
  uint8_t* values;  // Has room for a whole number of tiles.
  float *steps, *lows;
  int64_t count, width;  // The width is a multiple of 4.
};

struct Weights {
  int8_t* panels;         // [panel][inputs / 4][output in panel][4]
  float *steps, *biases;  // Per output, as is the next.
  int32_t* sums;          // Of its levels.
  int64_t inputs, outputs;
};

enum class Finish { kStore, kAdd, kGelu };

struct LayerKernel {
  // With an `epsilon` above 0, each row is first brought to a mean of 0 and a variance of 1.
  void (*round_rows)(const Rows& rows, float epsilon, const Levels& levels);
  void (*multiply)(const Levels& levels, const Weights& weights, Finish finish, const Rows& to);
  // Of one head. The keys become a layer's outputs, and the values its inputs.
  void (*round_keys)(const Rows& keys, const Weights& weights);
  void (*round_values)(const Rows& values, const Weights& weights);
  void (*round_softmax)(const Rows& logits, const Levels& levels);
};

extern const LayerKernel kPortableLayers, kAvx2Layers, kAvx512VnniLayers, kNeonLayers;

}  // namespace wildmatch
