// The numbers in Python's lists. No Python runs while they are read, so the lists cannot change meanwhile.
#include <algorithm>
#include <vector>

#include "native/binding.h"

namespace {

double number_of(PyObject* item) {
  if (PyFloat_CheckExact(item)) return PyFloat_AsDouble(item);
  require(PyLong_CheckExact(item));
  return static_cast<double>(argument<int64_t>(item));
}

template <class T>
Object array_of(const std::vector<T>& values) {
  Made<T> made = make_array<T>({static_cast<int64_t>(values.size())});
  std::copy(values.begin(), values.end(), made.data);
  return made.object;
}

Object gather_numbers(PyObject* values, bool nested) {
  require(PyList_CheckExact(values));
  std::vector<double> numbers;
  std::vector<int64_t> lengths;
  for (Py_ssize_t row = 0, rows = PyList_Size(values); row < rows; ++row) {
    PyObject* value = PyList_GetItem(values, row);
    if (!nested) {
      numbers.push_back(number_of(value));
      continue;
    }
    bool is_list = PyList_CheckExact(value);
    require(is_list || PyTuple_CheckExact(value));
    lengths.push_back(is_list ? PyList_Size(value) : PyTuple_Size(value));
    for (Py_ssize_t place = 0; place < lengths.back(); ++place) {
      numbers.push_back(number_of(is_list ? PyList_GetItem(value, place) : PyTuple_GetItem(value, place)));
    }
  }
  return tuple({array_of(numbers), array_of(lengths)});
}

const Export<gather_numbers> exported("gather_numbers");

}  // namespace
