// The extension `torchmetrics_lite.kernels._loops`. Each other file adds its own functions, by `Export`.

#include <algorithm>

#include "binding.h"
#include "part.h"
#include "threads.h"
#include "vectors.h"

std::vector<PyMethodDef>& exported_functions() {
  static std::vector<PyMethodDef> functions;
  return functions;
}

namespace {

// For tests of the loops that other processors run. Gives whether AVX2 is now in use.
Object allow_avx2(bool allowed) { return boolean(uses_avx2 = allowed && has_avx2()); }

Object use_pool(int64_t address) {
  torch_pool = reinterpret_cast<ParallelFor>(static_cast<uintptr_t>(address));
  return none();
}

// `torch.tensor(value, dtype=torch.float64)`.
Object scalar_of(double value) {
  Made<double> made = make_tensor<double>({});
  made[0] = value;
  return made.object;
}

// For tests of `View`: the elements from `start` on, as float64.
Object elements(const View& view, int64_t start, int64_t count) {
  require(0 <= count && count <= view.size);
  Made<double> made = make_tensor<double>({count});
  const double* values = view.read(start, count, made.data);
  for (int64_t index = 0; index < count; ++index) made[index] = values[index];
  return made.object;
}

// For tests of `Part`: one with a copy of a contiguous tensor of int64 or float64.
Object part_of(const View& view) {
  auto copied = [&](auto zero) {
    auto part = make_part<decltype(zero)>(Shape(view.shape, view.shape + view.ndim));
    std::copy_n(view.span<const decltype(zero)>().data, part.size, part.data);
    return part.object;
  };
  return view.floating() ? copied(double{}) : copied(int64_t{});
}

const Export<use_pool> exported_use_pool("use_pool");
const Export<part_of> exported_part_of("part_of");
const Export<allow_avx2> exported_allow_avx2("allow_avx2");
const Export<elements> exported_elements("elements");
const Export<scalar_of> exported_scalar_of("scalar_of");

}  // namespace

PyMODINIT_FUNC PyInit__loops() {
  static PyModuleDef definition = {
      PyModuleDef_HEAD_INIT, "_loops", nullptr, -1, nullptr, nullptr, nullptr, nullptr, nullptr};
  return for_python([] {
    find_libraries();
    uses_avx2 = has_avx2();
    exported_functions().push_back({});
    definition.m_methods = exported_functions().data();
    Object module(PyModule_Create(&definition));
    if (PyModule_AddObjectRef(module.get(), "Part", make_part_class().get()) < 0) throw Raised{};
    return module;
  });
}
