// The loop of values.py, for values that are all finite.

#include <cmath>
#include <limits>

#include "native/binding.h"
#include "native/threads.h"
#include "native/vectors.h"

namespace {

constexpr int64_t kBlock = 1024, kPiece = 1 << 18;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct Sums {
  double total = 0, weight = 0, least = kInfinity, greatest = -kInfinity;

  void add(const Sums& other) {
    total += other.total, weight += other.weight;
    least = std::min(least, other.least), greatest = std::max(greatest, other.greatest);
  }
};

template <class T>
double sum_of(const T* values, int64_t count) {
  return vectorised([=]() LOOP {
    double lanes[kLanes] = {}, total = 0;
    int64_t index = 0;
    for (; index + kLanes <= count; index += kLanes) {
      for (int lane = 0; lane < kLanes; ++lane) lanes[lane] += values[index + lane];
    }
    for (; index < count; ++index) total += values[index];
    for (double lane : lanes) total += lane;
    return total;
  });
}

template <class T>
Sums sums_of(const T* values, const double* weights, int64_t count, bool extremes) {
  Sums sums;
  if (weights) {
    for (int64_t index = 0; index < count; ++index) {
      require(weights[index] >= 0);
      sums.total += weights[index] * values[index], sums.weight += weights[index];
      if (weights[index] > 0) sums.add({0, 0, values[index], values[index]});
    }
    return sums;
  }
  sums.total = sum_of(values, count), sums.weight = static_cast<double>(count);
  if (!extremes) return sums;
  vectorised([&]() LOOP {
    T least[kLanes], greatest[kLanes];
    for (int lane = 0; lane < kLanes; ++lane) least[lane] = greatest[lane] = values[0];
    int64_t index = 0;
    for (; index + kLanes <= count; index += kLanes) {
      KEEP_LOOP for (int lane = 0; lane < kLanes; ++lane) {
        T value = values[index + lane];
        least[lane] = value < least[lane] ? value : least[lane];
        greatest[lane] = value > greatest[lane] ? value : greatest[lane];
      }
    }
    for (; index < count; ++index) sums.add({0, 0, values[index], values[index]});
    for (int lane = 0; lane < kLanes; ++lane) sums.add({0, 0, least[lane], greatest[lane]});
  });
  return sums;
}

Sums sums_of(const View& values, const std::optional<View>& weight, bool extremes) {
  require(values.size > 0 && (!weight || weight->same_shape(values)));
  return sum_in_pieces<Sums>(values.size, kPiece, [&](int64_t start, int64_t stop) {
    return as_floats(values, [&](auto zero) {
      decltype(zero) buffer[kBlock];
      double weight_buffer[kBlock];
      Sums sums;
      for (int64_t at = start; at < stop; at += kBlock) {
        int64_t count = std::min(kBlock, stop - at);
        const double* weights = weight ? weight->read(at, count, weight_buffer) : nullptr;
        sums.add(sums_of(values.read(at, count, buffer), weights, count, extremes));
      }
      return sums;
    });
  });
}

bool is_number(PyObject* value) { return PyFloat_Check(value) || PyLong_Check(value); }

// Each of the two is a tensor or a number. A `leading` weight goes with the first dimensions, as `sample_weight` does.
Object sum_values(PyObject* value, PyObject* weight, bool leading, bool extremes) {
  Sums sums;
  if (is_number(value)) {
    double number = argument<double>(value);
    sums = {number, 1, number, number};
  } else {
    View values(value);
    std::optional<View> weights;
    if (weight != Py_None && !is_number(weight)) {
      View given(weight);
      weights = leading || given.ndim == 0 ? given.spread(values) : given;
      weight = Py_None;
    }
    sums = sums_of(values, weights, extremes);
  }
  if (weight != Py_None) {
    double factor = argument<double>(weight);
    require(factor > 0);
    sums.total *= factor, sums.weight *= factor;
  }
  require(std::isfinite(sums.total) && std::isfinite(sums.weight) && sums.weight > 0);

  static const Name total("total"), weight_name("weight"), least("least"), greatest("greatest");
  Dict parts;
  parts.set(total, real(sums.total)).set(weight_name, real(sums.weight));
  if (extremes) parts.set(least, real(sums.least)).set(greatest, real(sums.greatest));
  return std::move(parts);
}

const Export<sum_values> exported("sum_values");

}  // namespace
