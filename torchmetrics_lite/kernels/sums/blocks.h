// Working through vectors along the last dimension, a block of elements at a time.
//
// A block is some whole rows, or a stretch of one long row. Terms are taken over the block in one run, since a row may
// be too short for vector instructions, and are then summed row by row.
#pragma once

#include <algorithm>
#include <cstdint>

#include "native/view.h"
#include "wide_vectors.h"

constexpr int64_t kBlock = 1024;     // elements
constexpr int64_t kBlockRows = 256;  // the most rows in a block

inline bool needs_double(const View& view) {
  return as_floats(view, [](auto zero) { return sizeof zero > sizeof(float); });
}

inline int64_t rows_in_block(int64_t width) { return std::clamp<int64_t>(kBlock / width, 1, kBlockRows); }

template <class T>
IN_LOOP double total_of(const T* values, int64_t count) {
  double lanes[kLanes] = {}, total = 0;
  int64_t at = 0;
  for (; at + kLanes <= count; at += kLanes) {
    for (int lane = 0; lane < kLanes; ++lane) lanes[lane] += values[at + lane];
  }
  for (; at < count; ++at) total += values[at];
  for (int lane = 0; lane < 4; ++lane) total += (lanes[lane] + lanes[lane + 4]) + (lanes[lane + 8] + lanes[lane + 12]);
  return total;
}

// Adds the terms of each of the `rows` to its sum. It overwrites them.
inline void add_rows(double* terms, int64_t rows, int64_t width, double* sums) {
  widely_vectorised([&]() LOOP {
    // Short rows of an even width are halved first, since neighbours can be added in vectors across the rows.
    alignas(64) double spare[kBlock / 2];
    for (double* halved = spare; width < 8 * kLanes && width % 2 == 0; std::swap(terms, halved)) {
      width /= 2;
      for (int64_t at = 0; at < rows * width; ++at) halved[at] = terms[2 * at] + terms[2 * at + 1];
    }
    if (width >= kLanes) {
      for (int64_t row = 0; row < rows; ++row) sums[row] += total_of(terms + row * width, width);
      return;
    }
    for (int64_t column = 0; column < width; ++column) {
      for (int64_t row = 0; row < rows; ++row) sums[row] += terms[row * width + column];
    }
  });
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
