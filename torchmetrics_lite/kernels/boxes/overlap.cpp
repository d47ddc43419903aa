// The loops of overlap.py.

#include <limits>

#include "columns.h"
#include "geometry.h"
#include "native/binding.h"

namespace {

// As `as_columns`.
template <class T>
Box<T> with_some_area(const T* corners) {
  Box<T> box = Box<T>::at(corners);
  box.area = greater(std::numeric_limits<T>::min(), box.area);
  return box;
}

template <class T>
Object pairwise(const View& first, const View& second) {
  int64_t images = first.shape[0], rows = first.shape[1], width = second.shape[1];
  Column<T> ours(first), theirs(second);
  Made<T> result = make_tensor<T>({images, rows, width});
  if (!result.size) return result.object;
  Scratch<T> numbers(5 * images * width);
  auto boxes_of = [&](int64_t image) { return BoxColumns<T>{numbers.data + 5 * image * width, width}; };
  for (int64_t image = 0; image < images; ++image) {
    for (int64_t column = 0; column < width; ++column)
      boxes_of(image).set(column, with_some_area(&theirs[4 * (image * width + column)]));
  }
  in_pieces(images * rows, pieces_of(1 << 20, width), [&](int64_t start, int64_t stop) {
    for (int64_t row = start; row < stop; ++row) {
      vectorised([width, box = with_some_area(&ours[4 * row]), others = boxes_of(row / rows),
                  out = result.data + row * width]() LOOP {
        for (int64_t column = 0; column < width; ++column) out[column] = box.iou(others[column]);
      });
    }
  });
  return result.object;
}

Object pairwise_iou(const View& first, const View& second) {
  second.shaped({first.shaped({-1, -1, 4}).shape[0], -1, 4});
  require(first.type == second.type && (first.type == Type::Float32 || first.type == Type::Float64));
  return as_floats(first, [&](auto zero) { return pairwise<decltype(zero)>(first, second); });
}

const Export<pairwise_iou> exported("pairwise_iou");

}  // namespace
