#include <arm_neon.h>

#include "common/shared.h"
#include "network/layers_loops.h"

namespace wildmatch {
namespace {

struct Tile {
  static constexpr int kShift = 128;  // The dot product takes two signed operands.
  static constexpr int kLanes = 4, kVectors = 4;

  static void multiply(const uint8_t* rows, const int8_t* panel, int64_t width, TileSums& tile) {
    for (int first = 0; first < kPanelWidth; first += kVectors * kLanes) {
      int32x4_t sums[kTileRows][kVectors] = {};
      for (int64_t input = 0; input < width; input += 4) {
        const int8_t* weights = panel + input * kPanelWidth + 4 * first;
        WILDMATCH_UNROLL
        for (int r = 0; r < kTileRows; ++r) {
          const int32x4_t quads = vdupq_n_s32(quad_at(rows + r * width + input));
          WILDMATCH_UNROLL
          for (int v = 0; v < kVectors; ++v) {
            sums[r][v] = vdotq_s32(sums[r][v], vreinterpretq_s8_s32(quads),
                                   vld1q_s8(weights + 4 * v * kLanes));
          }
        }
      }
      WILDMATCH_UNROLL
      for (int r = 0; r < kTileRows; ++r) {
        WILDMATCH_UNROLL
        for (int v = 0; v < kVectors; ++v) vst1q_s32(&tile[r][first + v * kLanes], sums[r][v]);
      }
    }
  }
};

}  // namespace

const LayerKernel kNeonLayers = kernel_around<Tile>();

}  // namespace wildmatch
