// The extension `torchmetrics_lite.kernels._loops`. Each other file adds its own functions, by `Export`.

#include "binding.h"
#include "vectors.h"

std::vector<PyMethodDef>& exported_functions() {
  static std::vector<PyMethodDef> functions;
  return functions;
}

namespace {

// For tests of the loops that other processors run. Gives whether AVX2 is now in use.
Object allow_avx2(bool allowed) { return boolean(uses_avx2 = allowed && has_avx2()); }

// For tests of `View`: the elements from `start` on, as float64.
Object elements(const View& view, int64_t start, int64_t count) {
  require(0 <= count && count <= view.size);
  Made<double> made = make_tensor<double>({count});
  const double* values = view.read(start, count, made.data);
  for (int64_t index = 0; index < count; ++index) made[index] = values[index];
  return made.object;
}

const Export<allow_avx2> exported_allow_avx2("allow_avx2");
const Export<elements> exported_elements("elements");

}  // namespace

PyMODINIT_FUNC PyInit__loops() {
  static PyModuleDef definition = {
      PyModuleDef_HEAD_INIT, "_loops", nullptr, -1, nullptr, nullptr, nullptr, nullptr, nullptr};
  try {
    find_libraries();
  } catch (const Raised&) {
    return nullptr;
  }
  uses_avx2 = has_avx2();
  exported_functions().push_back({});
  definition.m_methods = exported_functions().data();
  return PyModule_Create(&definition);
}
