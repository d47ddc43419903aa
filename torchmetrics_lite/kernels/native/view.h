// Tensors as the loops see them. torch is asked through Python, so one build serves every version of it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <vector>

#include "object.h"

enum class Type { Float32, Int64, Float64, BFloat16, Float16, Bool, UInt8, Int32, Int8, Int16 };

template <class T>
constexpr Type type_of() {
  using Plain = std::remove_const_t<T>;
  if constexpr (std::is_same_v<Plain, float>)
    return Type::Float32;
  else if constexpr (std::is_same_v<Plain, double>)
    return Type::Float64;
  else if constexpr (std::is_same_v<Plain, int64_t>)
    return Type::Int64;
  else if constexpr (std::is_same_v<Plain, int32_t>)
    return Type::Int32;
  else if constexpr (std::is_same_v<Plain, int16_t>)
    return Type::Int16;
  else if constexpr (std::is_same_v<Plain, int8_t>)
    return Type::Int8;
  else if constexpr (std::is_same_v<Plain, uint8_t>)
    return Type::UInt8;
  else {
    static_assert(std::is_same_v<Plain, bool>);
    return Type::Bool;
  }
}

// Consecutive elements. An index that comes from the data goes through `at` or `slice`, which check it.
template <class T>
struct Span {
  T* data;
  int64_t size;

  T& operator[](int64_t index) const { return data[index]; }
  T& at(int64_t index) const {
    require(static_cast<uint64_t>(index) < static_cast<uint64_t>(size));
    return data[index];
  }
  Span slice(int64_t start, int64_t stop) const {
    require(0 <= start && start <= stop && stop <= size);
    return {data + start, stop - start};
  }
  T* begin() const { return data; }
  T* end() const { return data + size; }
};

// A plain CPU tensor, all of whose elements are known to lie within its storage.
// It does not keep the tensor alive: the caller's arguments do. Nor does it ask whether a gradient is wanted.
struct View {
  static constexpr int kMostDimensions = 8;

  char* data;
  Type type;
  int ndim;
  int64_t size;  // the number of elements
  int64_t shape[kMostDimensions];
  int64_t stride[kMostDimensions];  // in elements
  bool contiguous;

  explicit View(PyObject* tensor);  // declines anything else

  bool floating() const {
    return type == Type::Float32 || type == Type::Float64 || type == Type::Float16 || type == Type::BFloat16;
  }
  int item_size() const;
  bool same_shape(const View& other) const;
  // Declines unless it has these sizes, of which -1 stands for any.
  const View& shaped(std::initializer_list<int64_t> sizes) const;

  View select(int dim, int64_t index) const;
  View moved(int from, int to) const;  // as `movedim`
  // Declines unless its shape begins that of `like`, and repeats it over the rest. That is how weights are spread.
  View spread(const View& like) const;

  // Its memory. Declines unless it is contiguous and of that type. Booleans are read as `uint8_t`.
  template <class T>
  Span<T> span() const {
    static_assert(!std::is_same_v<std::remove_const_t<T>, bool>, "a tensor's boolean may be any byte");
    require(contiguous && (type == type_of<T>() || (type == Type::Bool && type_of<T>() == Type::UInt8)));
    return {reinterpret_cast<T*>(data), size};
  }

  // `count` elements from `start` on, in the order of `flatten`, as float, double or int64_t. They are converted into
  // `buffer`, unless they can be read where they are. So a loop that works block by block takes any type and strides.
  // To read as an integer a float that is no whole number declines.
  template <class T>
  const T* read(int64_t start, int64_t count, T* buffer) const {
    require(0 <= start && 0 <= count && count <= size - start);
    if (contiguous && type == type_of<T>()) return reinterpret_cast<const T*>(data) + start;
    return convert(start, count, buffer);
  }

  // Starts to load the next 2 kB into the cache.
  void prefetch(int64_t start) const;

 private:
  template <class T>
  const T* convert(int64_t start, int64_t count, T* buffer) const;
  void note_layout();
};

// Calls `loop` with a zero of the narrowest of float and double that holds the view's values.
template <class Loop>
auto as_floats(const View& view, Loop&& loop) {
  bool wide = view.type == Type::Float64 || view.type == Type::Int64 || view.type == Type::Int32;
  return wide ? loop(double{}) : loop(float{});
}

// A new tensor or array, and its elements for the loop to fill.
template <class T>
struct Made : Span<T> {
  Object object;
};

using Shape = std::vector<int64_t>;

int64_t size_of(const Shape& shape);
Object tuple_of(const Shape& shape);
Object new_tensor(Type type, const Shape& shape, void** data, int64_t* size);
Object new_array(Type type, const Shape& shape, void** data, int64_t* size);

template <class T>
Made<T> made_by(decltype(new_tensor) make, const Shape& shape) {
  void* data;
  int64_t size;
  Object made = make(type_of<T>(), shape, &data, &size);
  return {{static_cast<T*>(data), size}, std::move(made)};
}

// Its elements are not initialised.
template <class T>
Made<T> make_tensor(const Shape& shape) {
  return made_by<T>(new_tensor, shape);
}

// A tensor with a copy of the values, for results whose size is not known beforehand.
template <class T>
Object tensor_of(const std::vector<T>& values) {
  Made<T> made = make_tensor<T>({static_cast<int64_t>(values.size())});
  for (int64_t index = 0; index < made.size; ++index) made[index] = values[static_cast<size_t>(index)];
  return made.object;
}

// A NumPy array of zeros, of double or int64_t.
template <class T>
Made<T> make_array(const Shape& shape) {
  static_assert(std::is_same_v<T, double> || std::is_same_v<T, int64_t>);
  return made_by<T>(new_array, shape);
}

// Consecutive elements of a type that is known only at run time.
struct Memory {
  Type type;
  void* data;
  int64_t size;
};

int torch_threads();  // `torch.get_num_threads()`
void find_libraries();
