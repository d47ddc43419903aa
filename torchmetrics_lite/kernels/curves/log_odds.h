// The loop of `log_odds`, in binning.py.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <vector>

#include "native/elementary.h"

// For `x <= 0`. It is 0 where that would be next to nothing, and for NaN.
IN_LOOP double exp_of_negative(double x) {
  double value = elementary::exp(x);
  return x > -elementary::kMostExponent ? value : 0;
}

IN_LOOP double sigmoid(double x) {
  double share = exp_of_negative(x < 0 ? x : -x);
  return (x < 0 ? share : 1) / (1 + share);
}

// It works on a block of samples by class, so that the vectors run along the samples however few the classes are.
class LogOdds {
 public:
  explicit LogOdds(int64_t count) : classes(count) {
    while (grid < static_cast<double>(classes)) grid *= 2;
  }

  // From logits `[rows, classes]`, the log-odds `[classes, rows]`, which last until the next call.
  template <class T>
  const double* of(const T* logits, int64_t rows) {
    memory.resize(static_cast<size_t>((2 * classes + 4) * rows));
    for (int64_t label = 0; label < classes; ++label) {
      for (int64_t row = 0; row < rows; ++row) memory.data()[label * rows + row] = logits[row * classes + label];
    }
    in_place(rows);
    return memory.data();
  }

 private:
  int64_t classes;
  double grid = 1;
  std::vector<double> memory;

  void in_place(int64_t rows) {
    constexpr double kLimit = std::numeric_limits<double>::max() / 4;
    double *values = memory.data(), *shares = values + classes * rows, *best = shares + classes * rows;
    double *second = best + rows, *total = second + rows, *scale = total + rows;
    std::fill_n(best, 2 * rows, -kLimit);
    std::fill_n(total, rows, -1.0);  // the best class is counted as one more second
    vectorised([=, size = classes * rows, step = grid]() LOOP {
      for (int64_t at = 0; at < size; at += rows) {
        for (int64_t row = 0; row < rows; ++row) {
          double given = values[at + row], raised = given > -kLimit ? given : -kLimit;
          double logit = raised < kLimit ? raised : kLimit, top = best[row], lesser = logit < top ? logit : top;
          values[at + row] = logit;
          second[row] = lesser > second[row] ? lesser : second[row];
          best[row] = logit > top ? logit : top;
        }
      }
      for (int64_t at = 0; at < size; at += rows) {
        for (int64_t row = 0; row < rows; ++row) {
          double gap = values[at + row] - second[row];
          shares[at + row] = gap < 0 ? gap : 0;
        }
      }
      for (int64_t at = 0; at < size; ++at) shares[at] = (exp_of_negative(shares[at]) + step) - step;
      for (int64_t at = 0; at < size; at += rows) {
        for (int64_t row = 0; row < rows; ++row) total[row] += shares[at + row];
      }
      for (int64_t row = 0; row < rows; ++row) scale[row] = exp_of_negative(second[row] - best[row]);
      for (int64_t at = 0; at < size; at += rows) {
        for (int64_t row = 0; row < rows; ++row) {
          double own_scale = scale[row];
          shares[at + row] = (total[row] - shares[at + row]) * (values[at + row] == best[row] ? 1 : own_scale);
        }
        for (int64_t row = 0; row < rows; ++row) {
          double logit = values[at + row], top = best[row], next = second[row];
          values[at + row] = logit - (logit == top ? next : top);
        }
      }
      for (int64_t at = 0; at < size; ++at) values[at] -= elementary::log_ratio(1 + shares[at], 1, shares[at]);
    });
  }
};
