// Whole columns, for the loops that reach their rows in any order.
#pragma once

#include <limits>
#include <memory>

#include "native/threads.h"

inline namespace of_boxes {

// Room to work in. Its elements are not initialised.
template <class T>
class Scratch : public Span<T> {
 public:
  explicit Scratch(int64_t count) : Span<T>{nullptr, count}, memory(new T[static_cast<size_t>(count)]) {
    this->data = memory.get();
  }
  Scratch(int64_t count, T value) : Scratch(count) { std::fill(this->begin(), this->end(), value); }

 private:
  std::unique_ptr<T[]> memory;
};

// All the elements of a tensor. They are copied only if they are strided or of another type.
template <class T>
class Column : public Span<const T> {
 public:
  explicit Column(const View& view) : copy(view.contiguous && view.type == type_of<T>() ? 0 : view.size) {
    this->data = view.read(0, view.size, copy.data), this->size = view.size;
  }

 private:
  Scratch<T> copy;
};

template <class T>
int64_t length(const std::vector<T>& values) {
  return static_cast<int64_t>(values.size());
}

// A new tensor of booleans, as bytes.
inline Made<uint8_t> make_flags(const Shape& shape) {
  Made<bool> made = make_tensor<bool>(shape);
  return {{reinterpret_cast<uint8_t*>(made.data), made.size}, made.object};
}

constexpr int64_t kMostRows = std::numeric_limits<int32_t>::max();  // for a loop that keeps their numbers in 32 bits
constexpr int64_t kRowsOfPiece = 1 << 16;                           // of a loop that does little for each

// Runs `job(start, stop)` on consecutive pieces of `size` rows, in threads.
template <class Job>
void in_pieces(int64_t size, int64_t piece, Job&& job) {
  int64_t pieces = pieces_of(size, piece);
  in_threads(pieces, threads_for(pieces),
             [&](int64_t index, int) { job(index * piece, std::min(size, (index + 1) * piece)); });
}

}  // namespace of_boxes
