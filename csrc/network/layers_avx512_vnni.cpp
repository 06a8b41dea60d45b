#include "common/avx512_vnni.h"
#include "common/shared.h"
#include "network/layers_loops.h"

namespace wildmatch {
namespace {

struct Tile {
  static constexpr int kShift = 0, kVectors = kPanelWidth / kLanes;

  static void multiply(const uint8_t* rows, const int8_t* panel, int64_t width, TileSums& tile) {
    __m512i sums[kTileRows][kVectors];
    WILDMATCH_UNROLL
    for (int r = 0; r < kTileRows; ++r) {
      WILDMATCH_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[r][v] = _mm512_setzero_si512();
    }
    for (int64_t input = 0; input < width; input += 4, panel += 4 * kPanelWidth) {
      WILDMATCH_UNROLL
      for (int r = 0; r < kTileRows; ++r) {
        const __m512i levels = _mm512_set1_epi32(quad_at(rows + r * width + input));
        WILDMATCH_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          sums[r][v] = add_products(sums[r][v], levels, _mm512_loadu_si512(panel + 4 * v * kLanes));
        }
      }
    }
    WILDMATCH_UNROLL
    for (int r = 0; r < kTileRows; ++r) {
      WILDMATCH_UNROLL
      for (int v = 0; v < kVectors; ++v) _mm512_storeu_si512(&tile[r][v * kLanes], sums[r][v]);
    }
  }
};

}  // namespace

const LayerKernel kAvx512VnniLayers = kernel_around<Tile>();

}  // namespace wildmatch
