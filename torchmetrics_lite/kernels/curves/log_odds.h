// The loop of `log_odds`, in binning.py, with an exponential and a logarithm that a compiler can vectorise.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <limits>
#include <vector>

#include "native/vectors.h"

namespace odds {

constexpr double kLn2High = 0x1.62e42feep-1, kLn2Low = 0x1.a39ef35793c76p-33;  // a small multiple of the first is exact

template <class To, class From>
IN_LOOP To same_bits(From value) {
  To other;
  std::memcpy(&other, &value, sizeof other);
  return other;
}

// `exp(x)` for `x <= 0`, to about an ulp; 0 for what would be subnormal, and for NaN.
IN_LOOP double exp_of_negative(double x) {
  constexpr double kRounder = 0x1.8p52 + 1023;  // added to a number, it leaves the biased exponent in the low bits
  double bounded = x > -708 ? x : -708, rounded = bounded * 0x1.71547652b82fep0 + kRounder, power = rounded - kRounder;
  double r = (bounded - power * kLn2High) - power * kLn2Low, r2 = r * r, r4 = r2 * r2;
  double low = (1. / 2 + r * (1. / 6)) + r2 * (1. / 24 + r * (1. / 120));
  double middle = (1. / 720 + r * (1. / 5040)) + r2 * (1. / 40320 + r * (1. / 362880));
  double high = (1. / 3628800 + r * (1. / 39916800)) + r2 * (1. / 479001600 + r * (1. / 6227020800));
  double series = 1 + (r + r2 * (low + r4 * (middle + r4 * high)));
  return series * (x > -708 ? same_bits<double>(same_bits<uint64_t>(rounded) << 52) : 0);
}

IN_LOOP double sigmoid(double x) {
  double share = exp_of_negative(x < 0 ? x : -x);
  return (x < 0 ? share : 1) / (1 + share);
}

// `log(1 + x)` for `0 <= x < 2^53`, to about an ulp. With `1 + x = 2^power (1 + f)`, it is a series in `f / (2 + f)`.
IN_LOOP double log_of_one_plus(double x) {
  constexpr uint64_t kOne = uint64_t{1023} << 52, kRootOfHalf = 0x3FE6A09E667F3BCD, kTwoTo52 = uint64_t{1075} << 52;
  uint64_t exponent = (same_bits<uint64_t>(1 + x) - kRootOfHalf) >> 52;
  double power = same_bits<double>(kTwoTo52 | exponent) - 0x1p52, scale = same_bits<double>(kOne - (exponent << 52));
  double f = x * scale + (scale - 1), s = f / (2 + f), z = s * s, z2 = z * z, z4 = z2 * z2;
  double low = (2. / 3 + z * (2. / 5)) + z2 * (2. / 7 + z * (2. / 9));
  double middle = (2. / 11 + z * (2. / 13)) + z2 * (2. / 15 + z * (2. / 17));
  double series = z * (low + z4 * (middle + z4 * (2. / 19 + z * (2. / 21))));
  return power * kLn2High + (f - (s * (f - series) - power * kLn2Low));
}

}  // namespace odds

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
      for (int64_t at = 0; at < size; ++at) shares[at] = (odds::exp_of_negative(shares[at]) + step) - step;
      for (int64_t at = 0; at < size; at += rows) {
        for (int64_t row = 0; row < rows; ++row) total[row] += shares[at + row];
      }
      for (int64_t row = 0; row < rows; ++row) scale[row] = odds::exp_of_negative(second[row] - best[row]);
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
      for (int64_t at = 0; at < size; ++at) values[at] -= odds::log_of_one_plus(shares[at]);
    });
  }
};
