// Boxes, with the arithmetic of overlap.py in the same order.
#pragma once

#include "native/vectors.h"

inline namespace of_boxes {

template <class T>
IN_LOOP T lesser(T first, T second) {
  return first < second ? first : second;
}

template <class T>
IN_LOOP T greater(T first, T second) {
  return first > second ? first : second;
}

template <class T>
struct Box {
  T x1, y1, x2, y2, area;

  static IN_LOOP Box at(const T* corners) {
    return {corners[0], corners[1], corners[2], corners[3], (corners[2] - corners[0]) * (corners[3] - corners[1])};
  }
  IN_LOOP T shared(const Box& other) const {
    T width = lesser(x2, other.x2) - greater(x1, other.x1), height = lesser(y2, other.y2) - greater(y1, other.y1);
    return greater(width, T{0}) * greater(height, T{0});
  }
  // A NaN corner is lost in `shared`, but still comes through the area.
  IN_LOOP T iou(const Box& other) const {
    T common = shared(other);
    return common / (area + other.area - common);
  }
};

// Boxes as five rows of `stride` numbers, which vector instructions can load.
template <class T>
struct BoxColumns {
  T* data;
  int64_t stride;

  IN_LOOP Box<T> operator[](int64_t index) const {
    const T* first = data + index;
    return {first[0], first[stride], first[2 * stride], first[3 * stride], first[4 * stride]};
  }
  IN_LOOP void set(int64_t index, const Box<T>& box) const {
    T* first = data + index;
    first[0] = box.x1, first[stride] = box.y1, first[2 * stride] = box.x2, first[3 * stride] = box.y2;
    first[4 * stride] = box.area;
  }
};

}  // namespace of_boxes
