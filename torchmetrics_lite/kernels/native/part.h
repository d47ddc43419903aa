// A small table of double or int64_t that a batch adds to a field. To make an array or a tensor would take longer than
// to measure the batch. In Python it is a `Part`, which has a `shape` and which NumPy takes as an array. `flat()` lists
// its elements, and `row_sums()` their sums along the last dimension.
#pragma once

#include "view.h"

Object new_part(Type type, const Shape& shape, void** data, int64_t* size);

// Its elements are 0.
template <class T>
Made<T> make_part(const Shape& shape) {
  static_assert(std::is_same_v<T, double> || std::is_same_v<T, int64_t>);
  return made_by<T>(new_part, shape);
}

// Declines any object but a Part.
Memory memory_of_part(PyObject* part);

Object make_part_class();
