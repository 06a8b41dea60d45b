#include <array>
#include <tuple>

#include "bindings/common.h"
#include "network/layers.h"

namespace wildmatch {
namespace {

constexpr py::ssize_t kMostInputs = 1 << 16;  // Their products' sum fits in 32 bits.

using Layer = std::tuple<Array<int8_t>, Array<float>, Array<float>, Array<int32_t>>;

template <typename T>
T* data_of(const Array<T>& array) {
  return const_cast<T*>(array.data());
}

Rows rows_of(const Array<float>& array) {
  require(array.ndim() == 2 && array.size() && array.shape(1) % kPanelWidth == 0,
          "there must be rows, whose width is a multiple of 64");
  return {data_of(array), array.shape(0), array.shape(1), array.shape(1)};
}

Weights weights_of(const Layer& layer, py::ssize_t inputs) {
  const auto& [panels, steps, biases, sums] = layer;
  const py::ssize_t outputs = steps.size();
  require(outputs && outputs % kPanelWidth == 0 && biases.size() == outputs &&
              sums.size() == outputs && panels.size() == inputs * outputs && inputs <= kMostInputs,
          "a layer does not fit its input");
  return {data_of(panels), data_of(steps), data_of(biases), data_of(sums), inputs, outputs};
}

Array<float> bind_linear(const Array<float>& values, const Layer& layer,
                         const std::string& instruction_set) {
  const Rows rows = rows_of(values);
  const Weights weights = weights_of(layer, rows.width);
  Array<float> found({rows.count, weights.outputs});
  const Rows to = rows_of(found);
  unlocked(
      [&] { Layers(layer_kernel(instruction_set)).linear(rows, 0, weights, Finish::kStore, to); });
  return found;
}

Array<float> bind_attend(const Array<float>& queries, const Array<float>& keys,
                         const Array<float>& values, const std::string& instruction_set) {
  const Rows q = rows_of(queries), k = rows_of(keys), v = rows_of(values);
  require(q.width == k.width && k.width == v.width && k.count == v.count && k.count <= kMostInputs,
          "queries, keys and values do not fit each other");
  Array<float> found({q.count, q.width});
  const Rows to = rows_of(found);
  unlocked([&] { Layers(layer_kernel(instruction_set)).attend(q, k, v, to); });
  return found;
}

py::tuple bind_transform(const Array<float>& given, const std::vector<std::array<Layer, 4>>& layers,
                         float epsilon, const std::string& instruction_set) {
  const auto [values, count, width, stride] = rows_of(given);
  require(!layers.empty() && epsilon > 0 && count <= kMostInputs,
          "a transformer needs blocks, an epsilon above 0, and at most 65,536 tokens");
  std::vector<Block> blocks;
  for (const auto& [first, second, widen, narrow] : layers) {
    const Weights wide = weights_of(widen, width);
    const Block block{weights_of(first, width), weights_of(second, width), wide,
                      weights_of(narrow, wide.outputs)};
    require(block.queries_keys_values.outputs == 3 * width &&
                block.after_attention.outputs == width && block.narrow.outputs == width,
            "a block does not fit the tokens");
    blocks.push_back(block);
  }
  Array<float> tokens({count, width}, values), projected({count, 3 * width});
  const Rows rows = rows_of(tokens), to = rows_of(projected);
  unlocked([&] { Layers(layer_kernel(instruction_set)).transform(rows, blocks, epsilon, to); });
  return py::make_tuple(tokens, projected);
}

}  // namespace

void bind_network(py::module_& module) {
  module.def("linear", &bind_linear);
  module.def("attend", &bind_attend);
  module.def("transform", &bind_transform);
}

}  // namespace wildmatch
