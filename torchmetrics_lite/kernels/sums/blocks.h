// Working through vectors along the last dimension, a block of elements at a time.
//
// A block is some whole rows, or a stretch of one long row. Terms are taken over the block in one run, since a row may
// be too short for vector instructions, and are then summed row by row.
#pragma once

#include <algorithm>
#include <cstdint>

#include "native/vectors.h"
#include "native/view.h"

inline namespace blocks {  // so that the linker takes no other file's function for one of these

constexpr int64_t kBlock = 1024;     // elements
constexpr int64_t kBlockRows = 256;  // the most rows in a block

inline bool needs_double(const View& view) {
  return as_floats(view, [](auto zero) { return sizeof zero > sizeof(float); });
}

inline int64_t rows_in_block(int64_t width) { return std::clamp<int64_t>(kBlock / width, 1, kBlockRows); }

IN_LOOP double folded(const double (&lanes)[kLanes]) {
  double quarters[4] = {};
  for (int lane = 0; lane < kLanes; ++lane) quarters[lane % 4] += lanes[lane];
  return (quarters[0] + quarters[1]) + (quarters[2] + quarters[3]);
}

template <class T>
IN_LOOP double total_of(const T* values, int64_t count) {
  double lanes[kLanes] = {}, total = 0;
  int64_t at = 0;
  for (; at + kLanes <= count; at += kLanes) {
    for (int lane = 0; lane < kLanes; ++lane) lanes[lane] += values[at + lane];
  }
  for (; at < count; ++at) total += values[at];
  return total + folded(lanes);
}

template <int columns>
void add_columns(const double* terms, int64_t rows, int64_t width, double* sums) {
  for (int64_t row = 0; row < rows; ++row, terms += width) {
    double sum = sums[row];
    for (int column = 0; column < columns; ++column) sum += terms[column];
    sums[row] = sum;
  }
}

// Adds the terms of each of the `rows` to its sum.
inline void add_rows(const double* terms, int64_t rows, int64_t width, double* sums) {
  if (width >= 2 * kLanes) {
    return widely_vectorised([=]() LOOP {
      for (int64_t row = 0; row < rows; ++row) sums[row] += total_of(terms + row * width, width);
    });
  }
  // In a short row a loop would cost more than the additions, so several columns are taken with none.
  constexpr void (*add[])(const double*, int64_t, int64_t, double*) = {add_columns<1>, add_columns<2>, add_columns<3>,
                                                                       add_columns<4>, add_columns<5>, add_columns<6>};
  for (int64_t column = 0; column < width; column += 6)
    add[std::min<int64_t>(width - column, 6) - 1](terms + column, rows, width, sums);
}

// The parts "total" and "weight" of a weighted mean.
struct WeightedSum {
  double total = 0, weight = 0;

  void add(const WeightedSum& other) { total += other.total, weight += other.weight; }
  Object parts() const {
    static const Name total_name("total"), weight_name("weight");
    return Dict().set(total_name, real(total)).set(weight_name, real(weight));
  }
};

}  // namespace blocks
