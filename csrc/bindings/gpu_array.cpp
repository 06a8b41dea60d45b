#include "bindings/gpu_array.h"

#include <string_view>

namespace wildmatch {
namespace {

// The layout of DLPack's DLManagedTensor, which every version of the protocol accepts.
struct ManagedTensor {
  void* data;
  int32_t device_type, device, ndim;
  uint8_t type_code, bits;
  uint16_t lanes;
  int64_t *shape, *strides;
  uint64_t byte_offset;
  void* context;
  void (*deleter)(ManagedTensor*);
};

constexpr std::string_view kKindOfCode = "iuf???b";

#if defined(WILDMATCH_ON_HOST)
constexpr int kDeviceType = 1;  // So that a tensor on the processor stands in for a GPU's.
#else
constexpr int kDeviceType = 2;
#endif

GpuArray upload(const py::array& source, const Place& place) {
  require(source.flags() & py::array::c_style, "the array is not contiguous");
  const Gpu gpu(place.first, place.second);
  const auto memory = allocate_on_gpu(source.nbytes());
  copy_bytes(memory.get(), source.data(), source.nbytes());
  return {memory,
          memory.get(),
          place.first,
          source.dtype().kind(),
          static_cast<int>(source.itemsize()),
          {source.shape(), source.shape() + source.ndim()}};
}

py::array download(const GpuArray& source, const Place& place) {
  py::array target(py::dtype(source.kind + std::to_string(source.item_bytes)), source.extents);
  const Gpu gpu(place.first, place.second);
  copy_bytes(target.mutable_data(), source.memory, target.nbytes());
  return target;
}

GpuArray borrow(const py::capsule& capsule) {
  auto* tensor = static_cast<ManagedTensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor"));
  if (!tensor) throw py::error_already_set();
  require(tensor->device_type == kDeviceType, "the array is not on a GPU");
  require(tensor->type_code < kKindOfCode.size() && tensor->lanes == 1, "it has an unknown type");
  // The capsule is left unclaimed and kept alive, so its maker frees the tensor.
  const auto release = [](py::object* kept) {
    const py::gil_scoped_acquire gil;
    delete kept;
  };
  const GpuArray array{std::shared_ptr<py::object>(new py::object(capsule), release),
                       static_cast<char*>(tensor->data) + tensor->byte_offset,
                       tensor->device,
                       kKindOfCode[tensor->type_code],
                       tensor->bits / 8,
                       {tensor->shape, tensor->shape + tensor->ndim}};
  for (int64_t axis = tensor->ndim - 1, step = 1; tensor->strides && axis >= 0; --axis) {
    require(array.size() == 0 || tensor->shape[axis] == 1 || tensor->strides[axis] == step,
            "the array is not contiguous");
    step *= tensor->shape[axis];
  }
  return array;
}

// Every operation has finished when it returns, so the borrower's stream need not wait.
py::capsule lend(const GpuArray& array, const py::kwargs&) {
  auto* kept = new GpuArray(array);
  const auto deleter = [](ManagedTensor* self) {
    delete static_cast<GpuArray*>(self->context);
    delete self;
  };
  auto* tensor = new ManagedTensor{array.memory,
                                   kDeviceType,
                                   array.device,
                                   static_cast<int32_t>(array.ndim()),
                                   static_cast<uint8_t>(kKindOfCode.find(array.kind)),
                                   static_cast<uint8_t>(8 * array.item_bytes),
                                   1,
                                   kept->extents.data(),
                                   nullptr,
                                   0,
                                   kept,
                                   deleter};
  return py::capsule(tensor, "dltensor", [](PyObject* capsule) {
    if (!PyCapsule_IsValid(capsule, "dltensor")) return;  // A borrower renames it.
    auto* unclaimed = static_cast<ManagedTensor*>(PyCapsule_GetPointer(capsule, "dltensor"));
    unclaimed->deleter(unclaimed);
  });
}

}  // namespace

void bind_gpu_array(py::module_& module) {
  module.attr("DEVICE_TYPE") = kDeviceType;
  py::class_<GpuArray>(module, "Array", py::module_local())
      .def_property_readonly(
          "address", [](const GpuArray& a) { return reinterpret_cast<uintptr_t>(a.memory); })
      .def("__dlpack__", &lend)
      .def("__dlpack_device__", [](const GpuArray& a) { return std::pair(kDeviceType, a.device); });
  module.def("upload", &upload);
  module.def("download", &download);
  module.def("borrow", &borrow);
}

}  // namespace wildmatch
