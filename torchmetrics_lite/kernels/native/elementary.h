// Logarithms and exponentials that a loop can take in vectors, which it cannot with the C library's.
//
// Each reduces its argument by a power of two and approximates what is left, and is right to a few units in the last
// place.
#pragma once

#include <cstdint>
#include <cstring>
#include <limits>

#include "native/vectors.h"

constexpr double kInfinity = std::numeric_limits<double>::infinity(), kNaN = std::numeric_limits<double>::quiet_NaN();

// These pass on a NaN in `x`.
IN_LOOP double at_least(double x, double least) { return x < least ? least : x; }
IN_LOOP double at_most(double x, double most) { return x > most ? most : x; }

namespace elementary {

constexpr double kMostExponent = 700;  // no step of `exp` overflows or is subnormal within this of 0
constexpr double kLeast = 1e-300;      // the least argument of a logarithm
constexpr double kLn2High = 0.6931471803691238, kLn2Low = 1.9082149292705877e-10;  // the first has few bits

IN_LOOP uint64_t bits_of(double x) {
  uint64_t bits;
  std::memcpy(&bits, &x, sizeof x);
  return bits;
}

IN_LOOP double from_bits(uint64_t bits) {
  double x;
  std::memcpy(&x, &bits, sizeof x);
  return x;
}

// A number as `scale * (1 + excess)`.
struct Split {
  double scale, excess;
};

IN_LOOP Split exponential(double x) {
  constexpr double kRounder = 0x1.8p52 + 1023;  // a sum with it is whole, and ends in the bits of a biased exponent
  double rounded = x * 1.4426950408889634 + kRounder, twos = rounded - kRounder;
  double r = (x - twos * kLn2High) - twos * kLn2Low, r2 = r * r;
  // exp(r) is (even + odd) / (even - odd), Pade's approximant of order 6.
  double even = 665280 + r2 * (75600 + r2 * (840 + r2)), odd = r * (332640 + r2 * (10080 + r2 * 42));
  return {from_bits(bits_of(rounded) << 52), 2 * odd / (even - odd)};
}

// `log(above / below)`, or NaN unless both are from 1e-300 to 1e300. `gap` is their difference, with all its digits.
//
// `below` is scaled by a power of two to lie near `above`. What is left is 2 atanh(r), for an r within 0.2 of 0.
IN_LOOP double log_ratio(double above, double below, double gap) {
  constexpr uint64_t kBias = uint64_t{2048} << 52, kHalf = uint64_t{1} << 51, kTwoTo52 = 0x4330000000000000;
  uint64_t biased = (bits_of(above) - bits_of(below) + (kBias + kHalf)) >> 52;
  double twos = from_bits(biased | kTwoTo52) - (0x1p52 + 2048);
  double scaled = from_bits(bits_of(below) + (biased << 52) - kBias);
  double r = (twos == 0 ? gap : above - scaled) / (above + scaled), r2 = r * r, r4 = r2 * r2, r8 = r4 * r4;
  double low = (2. / 3 + r2 * (2. / 5)) + r4 * (2. / 7 + r2 * (2. / 9));
  double high = (2. / 11 + r2 * (2. / 13)) + r4 * (2. / 15 + r2 * (2. / 17));
  double value = twos * (kLn2High + kLn2Low) + r * (2 + r2 * (low + r8 * (high + r8 * (2. / 19))));
  bool in_range = (above >= kLeast) & (below >= kLeast) & (above + below <= 1e300);
  return in_range ? value : kNaN;
}

IN_LOOP double log_ratio(double above, double below) { return log_ratio(above, below, above - below); }
IN_LOOP double log(double x) { return log_ratio(x, 1); }

// For x up to `kMostExponent`. It never gives less than 1e-304.
IN_LOOP double exp(double x) {
  Split split = exponential(at_least(x, -kMostExponent));
  return split.scale + split.scale * split.excess;
}

// For x from 0 to `kMostExponent`.
IN_LOOP double expm1(double x) {
  Split split = exponential(x);
  return split.scale * split.excess + (split.scale - 1);
}

}  // namespace elementary
