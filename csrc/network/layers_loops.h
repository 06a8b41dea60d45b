// A LayerKernel around one instruction set's Tile, in loops that compilers vectorise by themselves.
// Floats are summed in a fixed order and compared as integers, so no width of vector changes a bit.
#pragma once

#include <math.h>
#include <string.h>

#include "network/layers_kernel.h"

namespace wildmatch {
namespace {

using TileSums = int32_t[kTileRows][kPanelWidth];

constexpr int kStrands = 16;           // Of a sum.
constexpr float kRounder = 12582912;   // Adding it leaves the nearest integer in the lowest bits.
constexpr float kLeastRange = 1e-20f;  // So that a constant row divides by no zero.
constexpr float kLog2e = 1.442695041f;

inline int32_t bits_of(float value) {
  int32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

inline float from_bits(int32_t bits) {
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

// Between a float's bits and an integer of the same order, in either direction.
inline int32_t in_order(int32_t bits) { return bits ^ ((bits >> 31) & INT32_MAX); }
inline int32_t magnitude_of(float value) { return bits_of(value) & INT32_MAX; }
inline int32_t larger(int32_t a, int32_t b) { return a > b ? a : b; }
inline int32_t smaller(int32_t a, int32_t b) { return a < b ? a : b; }
inline uint32_t rounded(float value) { return static_cast<uint32_t>(bits_of(value + kRounder)); }
inline int32_t as_signed(uint32_t level) { return static_cast<int32_t>((level + 128) & 255) - 128; }

// 2 to this power, within 0.01%. Powers past 100 either way count as 100.
inline float power_of_two(float power) {
  power = from_bits((bits_of(power) & INT32_MIN) | smaller(magnitude_of(power), bits_of(100)));
  const float rest = power - (power + kRounder - kRounder);
  const float near = 0.999928f + rest * (0.693261f + rest * (0.242611f + rest * 0.0551717f));
  return near * from_bits(static_cast<int32_t>((rounded(power) + 127) << 23));
}

inline float gelu(float x) { return x / (1 + power_of_two(x * (-2.302208f - 0.102943f * x * x))); }

template <typename Term>
float sum_over(const float* values, int64_t count, Term term) {
  float strands[kStrands] = {}, total = 0;
  for (int64_t i = 0; i < count; i += kStrands) {
    for (int strand = 0; strand < kStrands; ++strand) strands[strand] += term(values[i + strand]);
  }
  for (const float strand : strands) total += strand;
  return total;
}

template <typename Tile>
void round_rows(const Rows& rows, float epsilon, const Levels& levels) {
  const int64_t width = rows.width;
  for (int64_t row = 0; row < rows.count; ++row) {
    const float* from = rows.values + row * rows.stride;
    int32_t least = INT32_MAX, most = INT32_MIN;
    for (int64_t i = 0; i < width; ++i) {
      least = smaller(least, in_order(bits_of(from[i])));
      most = larger(most, in_order(bits_of(from[i])));
    }
    const float low = from_bits(in_order(least));
    const float gain = 255 / (from_bits(in_order(most)) - low + kLeastRange);
    uint8_t* to = levels.values + row * levels.width;
    for (int64_t i = 0; i < width; ++i) {
      to[i] = static_cast<uint8_t>(rounded((from[i] - low) * gain) - Tile::kShift);
    }
    float mean = 0, deviation = 1;
    if (epsilon > 0) {  // Normalising changes no level.
      const auto count = static_cast<float>(width);
      mean = sum_over(from, width, [](float x) { return x; }) / count;
      const float spread = sum_over(from, width, [=](float x) { return (x - mean) * (x - mean); });
      deviation = sqrtf(spread / count + epsilon);
    }
    levels.steps[row] = 1 / (gain * deviation);
    levels.lows[row] = (low - mean) / deviation;
  }
}

// A layer's weights come from main memory, so each panel is asked for during the one before.
inline void prefetch([[maybe_unused]] const int8_t* bytes, [[maybe_unused]] int64_t count) {
#if defined(__GNUC__)
  for (int64_t i = 0; i < count; i += 64) __builtin_prefetch(bytes + i, 0, 2);
#endif
}

template <typename Tile>
void multiply(const Levels& levels, const Weights& weights, Finish finish, const Rows& to) {
  const int64_t panel_size = weights.inputs * kPanelWidth;
  const int64_t share = panel_size / ((levels.count + kTileRows - 1) / kTileRows);
  for (int64_t first = 0; first < weights.outputs; first += kPanelWidth) {
    const int8_t* panel = weights.panels + first * weights.inputs;
    const int32_t* sums = weights.sums + first;
    const float *steps = weights.steps + first, *biases = weights.biases + first;
    for (int64_t top = 0; top < levels.count; top += kTileRows) {
      if (first + kPanelWidth < weights.outputs) {
        prefetch(panel + panel_size + top / kTileRows * share, share);
      }
      alignas(64) TileSums tile;
      Tile::multiply(levels.values + top * levels.width, panel, levels.width, tile);
      for (int64_t row = top; row < top + kTileRows && row < levels.count; ++row) {
        const float step = levels.steps[row], low = levels.lows[row];
        float found[kPanelWidth];
        for (int i = 0; i < kPanelWidth; ++i) {
          const auto products = static_cast<float>(tile[row - top][i] + Tile::kShift * sums[i]);
          found[i] = (products * step + static_cast<float>(sums[i]) * low) * steps[i] + biases[i];
        }
        float* written = to.values + row * to.stride + first;
        if (finish == Finish::kGelu) {
          for (int i = 0; i < kPanelWidth; ++i) written[i] = gelu(found[i]);
        } else if (finish == Finish::kAdd) {
          for (int i = 0; i < kPanelWidth; ++i) written[i] += found[i];
        } else {
          memcpy(written, found, sizeof found);
        }
      }
    }
  }
}

inline void mean_row(const Rows& head, float (&mean)[kPanelWidth]) {
  for (float& value : mean) value = 0;
  for (int64_t row = 0; row < head.count; ++row) {
    for (int i = 0; i < kPanelWidth; ++i) mean[i] += head.values[row * head.stride + i];
  }
  for (float& value : mean) value /= static_cast<float>(head.count);
}

// What the keys share changes no softmax, and would use up their levels.
inline void round_keys(const Rows& keys, const Weights& weights) {
  float mean[kPanelWidth];
  mean_row(keys, mean);
  for (int64_t key = 0; key < keys.count; ++key) {
    const float* from = keys.values + key * keys.stride;
    int32_t most = 0, sum = 0;
    for (int i = 0; i < kPanelWidth; ++i) most = larger(most, magnitude_of(from[i] - mean[i]));
    const float gain = kLargestWeight / (from_bits(most) + kLeastRange);
    int8_t levels[kPanelWidth];
    for (int i = 0; i < kPanelWidth; ++i) {
      const int32_t level = as_signed(rounded((from[i] - mean[i]) * gain));
      levels[i] = static_cast<int8_t>(level);
      sum += level;
    }
    int8_t* to = weights.panels + (key - key % kPanelWidth) * kPanelWidth + key % kPanelWidth * 4;
    for (int i = 0; i < kPanelWidth; i += 4) memcpy(to + i * kPanelWidth, levels + i, 4);
    weights.steps[key] = kLog2e / 8 / gain;  // 8 is the root of a head's width.
    weights.sums[key] = sum;
  }
}

// The chances sum to 1, so the values' mean comes back as a bias.
inline void round_values(const Rows& values, const Weights& weights) {
  float mean[kPanelWidth], gains[kPanelWidth];
  int32_t most[kPanelWidth] = {}, sums[kPanelWidth] = {};
  mean_row(values, mean);
  for (int64_t row = 0; row < values.count; ++row) {
    const float* from = values.values + row * values.stride;
    for (int i = 0; i < kPanelWidth; ++i)
      most[i] = larger(most[i], magnitude_of(from[i] - mean[i]));
  }
  for (int i = 0; i < kPanelWidth; ++i)
    gains[i] = kLargestWeight / (from_bits(most[i]) + kLeastRange);
  for (int64_t top = 0; top < values.count; top += 4) {
    uint32_t quads[kPanelWidth] = {};
    for (int byte = 0; byte < 4 && top + byte < values.count; ++byte) {
      const float* from = values.values + (top + byte) * values.stride;
      for (int i = 0; i < kPanelWidth; ++i) {
        const uint32_t level = rounded((from[i] - mean[i]) * gains[i]);
        quads[i] |= (level & 255) << 8 * byte;
        sums[i] += as_signed(level);
      }
    }
    memcpy(weights.panels + top * kPanelWidth, quads, sizeof quads);
  }
  for (int i = 0; i < kPanelWidth; ++i) weights.steps[i] = 1 / gains[i];
  memcpy(weights.biases, mean, sizeof mean);
  memcpy(weights.sums, sums, sizeof sums);
}

// The logits are to the base 2. They have room up to a whole panel, and the levels are that wide.
template <typename Tile>
void round_softmax(const Rows& logits, const Levels& levels) {
  const int64_t width = levels.width;
  for (int64_t row = 0; row < logits.count; ++row) {
    float* from = logits.values + row * logits.stride;
    for (int64_t i = logits.width; i < width; ++i) from[i] = -1e30f;
    int32_t most = INT32_MIN, total = 0;
    for (int64_t i = 0; i < width; ++i) most = larger(most, in_order(bits_of(from[i])));
    const float highest = from_bits(in_order(most));
    uint8_t* to = levels.values + row * width;
    for (int64_t i = 0; i < width; ++i) {
      const uint32_t level = rounded(255 * power_of_two(from[i] - highest)) & 255;
      to[i] = static_cast<uint8_t>(level - Tile::kShift);
      total += static_cast<int32_t>(level);
    }
    levels.steps[row] = 1 / static_cast<float>(total);
    levels.lows[row] = 0;
  }
}

// A Tile multiplies kTileRows rows by one panel. Its kShift is taken from each level beforehand.
template <typename Tile>
constexpr LayerKernel kernel_around() {
  return {round_rows<Tile>, multiply<Tile>, round_keys, round_values, round_softmax<Tile>};
}

inline int32_t quad_at(const uint8_t* bytes) {
  int32_t quad;
  memcpy(&quad, bytes, sizeof quad);
  return quad;
}

}  // namespace
}  // namespace wildmatch
