// A contiguous array on the GPU, which other libraries lend and borrow through DLPack.
#pragma once

#include <functional>
#include <numeric>

#include "bindings/common.h"
#include "cuda/device.h"

namespace wildmatch {

using Place = std::pair<int, uintptr_t>;  // A device, and a stream on it.

struct GpuArray {
  std::shared_ptr<void> owner;
  void* memory = nullptr;
  int device = 0;
  char kind = 0;  // As NumPy has them: b, i, u or f.
  int item_bytes = 0;
  std::vector<int64_t> extents;

  int64_t size() const {
    return std::accumulate(extents.begin(), extents.end(), int64_t{1}, std::multiplies<>());
  }
  size_t ndim() const { return extents.size(); }
  int64_t shape(size_t axis) const { return extents.at(axis); }
};

template <typename T>
constexpr char kKindOf = std::is_same_v<T, bool>       ? 'b'
                         : std::is_floating_point_v<T> ? 'f'
                                                       : 'i';

// As an argument, it takes only arrays of this type.
template <typename T>
struct OnGpu : GpuArray {
  const T* data() const { return static_cast<const T*>(memory); }
};

template <typename T>
GpuArray array_of(const Buffer<T>& buffer, int device) {
  return {buffer.memory, buffer.data(), device, kKindOf<T>, sizeof(T), {buffer.count}};
}

void bind_gpu_array(py::module_& module);

}  // namespace wildmatch

template <typename T>
struct pybind11::detail::type_caster<wildmatch::OnGpu<T>> {
  PYBIND11_TYPE_CASTER(wildmatch::OnGpu<T>, const_name("Array"));

  bool load(handle source, bool) {
    if (!isinstance<wildmatch::GpuArray>(source)) return false;
    value = {source.cast<const wildmatch::GpuArray&>()};
    return value.kind == wildmatch::kKindOf<T> && value.item_bytes == sizeof(T);
  }
};
