#include "network/layers_loops.h"

namespace wildmatch {
namespace {

struct Tile {
  static constexpr int kShift = 0;

  static void multiply(const uint8_t* rows, const int8_t* panel, int64_t width, TileSums& tile) {
    memset(tile, 0, sizeof tile);
    for (int r = 0; r < kTileRows; ++r) {
      for (int64_t input = 0; input < width; input += 4) {
        const uint8_t* levels = rows + r * width + input;
        const int8_t* weights = panel + input * kPanelWidth;
        for (int i = 0; i < kPanelWidth; ++i) {
          for (int byte = 0; byte < 4; ++byte) tile[r][i] += levels[byte] * weights[4 * i + byte];
        }
      }
    }
  }
};

}  // namespace

const LayerKernel kPortableLayers = kernel_around<Tile>();

}  // namespace wildmatch
