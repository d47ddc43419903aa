#include "part.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "binding.h"

namespace {

// The elements follow it in memory.
struct Part {
  PyVarObject head;
  Type type;
  int ndim;
  int64_t shape[View::kMostDimensions];
};

PyObject* part_class;

const Part& part_in(PyObject* object) { return *reinterpret_cast<Part*>(object); }
Shape shape_in(PyObject* object) { return {part_in(object).shape, part_in(object).shape + part_in(object).ndim}; }

PyObject* shape(PyObject* self, void*) {
  return for_python([=] { return tuple_of(shape_in(self)); });
}

// A list with the sum of each `run` of elements. Integers wrap round, as a tensor's do.
Object sums_of_runs(PyObject* part, int64_t run) {
  Memory own = memory_of_part(part);
  Object numbers(PyList_New(run ? own.size / run : 0));
  for (int64_t start = 0; start < own.size; start += run) {
    auto sum = [=](auto* first) { return std::accumulate(first + start + 1, first + start + run, first[start]); };
    Object number = own.type == Type::Int64 ? integer(static_cast<int64_t>(sum(static_cast<uint64_t*>(own.data))))
                                            : real(sum(static_cast<double*>(own.data)));
    PyList_SetItem(numbers.get(), start / run, number.release());
  }
  return numbers;
}

PyObject* flat(PyObject* self, PyObject*) {
  return for_python([=] { return sums_of_runs(self, 1); });
}

PyObject* row_sums(PyObject* self, PyObject*) {
  const Part& part = part_in(self);
  return for_python([&] { return sums_of_runs(self, part.ndim ? part.shape[part.ndim - 1] : 1); });
}

// Always a copy. NumPy itself casts it, if it has asked for a type.
PyObject* as_array(PyObject* self, PyObject*, PyObject*) {
  return for_python([=] {
    Memory own = memory_of_part(self), copy{};
    Object array = new_array(own.type, shape_in(self), &copy.data, &copy.size);
    std::memcpy(copy.data, own.data, static_cast<size_t>(8 * own.size));
    return array;
  });
}

}  // namespace

Object make_part_class() {
  static PyGetSetDef attributes[] = {{"shape", shape, nullptr, nullptr, nullptr}, {}};
  static PyMethodDef methods[] = {{"flat", flat, METH_NOARGS, nullptr},
                                  {"row_sums", row_sums, METH_NOARGS, nullptr},
                                  {"__array__", as_method(as_array), METH_VARARGS | METH_KEYWORDS, nullptr},
                                  {}};
  static PyType_Slot slots[] = {{Py_tp_getset, attributes}, {Py_tp_methods, methods}, {}};
  static PyType_Spec spec = {"torchmetrics_lite.kernels._loops.Part", sizeof(Part), 8,
                             Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
  part_class = Object(PyType_FromSpec(&spec)).release();
  return Object::borrowed(part_class);
}

Object new_part(Type type, const Shape& shape, void** data, int64_t* size) {
  require(shape.size() <= View::kMostDimensions);
  *size = size_of(shape);
  Object made(PyType_GenericAlloc(reinterpret_cast<PyTypeObject*>(part_class), *size));
  Part* part = reinterpret_cast<Part*>(made.get());
  part->type = type, part->ndim = static_cast<int>(shape.size());
  std::copy(shape.begin(), shape.end(), part->shape);
  *data = part + 1;
  return made;
}

Memory memory_of_part(PyObject* part) {
  require(reinterpret_cast<PyObject*>(Py_TYPE(part)) == part_class);
  return {part_in(part).type, reinterpret_cast<Part*>(part) + 1, Py_SIZE(part)};
}
