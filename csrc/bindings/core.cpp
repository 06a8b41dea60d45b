#include "bindings/common.h"

PYBIND11_MODULE(_core, module) {
  wildmatch::bind_features(module);
  wildmatch::bind_matching(module);
  wildmatch::bind_network(module);
  wildmatch::bind_graph(module);
}
