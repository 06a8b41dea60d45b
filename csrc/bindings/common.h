#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <chrono>
#include <stdexcept>

#include "common/parallel.h"

namespace py = pybind11;

namespace wildmatch {

template <typename T>
using Array = py::array_t<T, py::array::c_style>;

inline void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

template <typename Work>
auto unlocked(const Work& work) {
  const py::gil_scoped_release released;
  return work();
}

// Taking the GIL can mean waiting for another thread, so signals are checked only so often.
inline Workers interruptible(int threads) {
  using Clock = std::chrono::steady_clock;
  return {threads, [last = Clock::now()]() mutable {
            if (Clock::now() - last < std::chrono::milliseconds(100)) return;
            last = Clock::now();
            const py::gil_scoped_acquire gil;
            if (PyErr_CheckSignals() != 0) throw py::error_already_set();
          }};
}

void bind_features(py::module_& module);
void bind_matching(py::module_& module);
void bind_network(py::module_& module);
void bind_graph(py::module_& module);

}  // namespace wildmatch
