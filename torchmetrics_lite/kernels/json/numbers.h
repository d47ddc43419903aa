// Numbers as Python's `float` reads them: the double that is nearest to the decimal.
//
// A decimal is `digits / 10^places`. If both are exact as doubles, one division rounds rightly. Otherwise the digits
// are multiplied by the first 64 bits of 5^-places. That gives 10 bits more than a double has, too small by less than 2
// in the last, and so decides the rounding unless those bits are next to a half. What is left is for Python itself.
#pragma once

#include <array>
#include <cfloat>
#include <cstring>
#include <limits>

#include "grammar.h"

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
constexpr int kMostPlaces = 27;  // 5^27 is below 2^63

struct Power {
  uint64_t ten;         // 10^places, up to 10^19
  uint64_t reciprocal;  // 2^shift / 5^places, rounded down, which has its top bit set
  int shift;
};

constexpr std::array<Power, kMostPlaces + 1> make_powers() {
  std::array<Power, kMostPlaces + 1> powers{};
  uint64_t five = 1;
  for (size_t places = 0; places < powers.size(); ++places, five *= 5) {
    Power power{five << places, 1 / five, 0};
    for (uint64_t rest = 1 % five; !(power.reciprocal >> 63); ++power.shift) {  // long division
      power.reciprocal = 2 * power.reciprocal + 2 * rest / five;
      rest = 2 * rest % five;
    }
    powers[places] = power;
  }
  return powers;
}

inline constexpr std::array<Power, kMostPlaces + 1> kPowers = make_powers();

inline int leading_zero_bits(uint64_t nonzero) {
#if defined(__GNUC__)
  return __builtin_clzll(nonzero);
#else
  int count = 0;
  for (int step = 32; step; step /= 2) count += nonzero << count >> (64 - step) ? 0 : step;
  return count;
#endif
}

// The upper half of the product.
inline uint64_t high_product(uint64_t a, uint64_t b) {
  constexpr uint64_t kLow = 0xffffffff;
  uint64_t cross = (a >> 32) * (b & kLow) + ((a & kLow) * (b & kLow) >> 32);
  uint64_t other = (a & kLow) * (b >> 32) + (cross & kLow);
  return (a >> 32) * (b >> 32) + (cross >> 32) + (other >> 32);
}

// `digits / 10^places`, or NaN if its rounding is in doubt.
inline double long_quotient(uint64_t digits, int64_t places) {
  if (digits == 0) return 0;
  if (places < 0 || places > kMostPlaces) return kNaN;
  const Power& power = kPowers[static_cast<size_t>(places)];
  int zeros = leading_zero_bits(digits);
  uint64_t product = high_product(digits << zeros, power.reciprocal);
  int spare = 10 + static_cast<int>(product >> 63);
  uint64_t half = uint64_t{1} << (spare - 1), rest = product & (2 * half - 1);
  if (half - rest < 2) return kNaN;
  // The top bit of the 53 adds one to the exponent's field, and so does a carry out of them.
  int64_t exponent = 1022 + 52 + spare + 64 - zeros - power.shift - places;
  uint64_t bits = (static_cast<uint64_t>(exponent) << 52) + (product >> spare) + (rest > half);
  double value;
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

// The value of the first `count` bytes of a word, which are from 1 to 8 digits. Neighbours are joined three times.
inline uint64_t value_of_digits(uint64_t word, int count) {
  word = (word & in_each_byte(0x0f)) << (64 - 8 * count);
  word = (word * (10 * 0x100 + 1) >> 8) & 0x00ff00ff00ff00ff;
  word = (word * (100 * 0x10000 + 1) >> 16) & 0x0000ffff0000ffff;
  return word * (10000 * 0x100000000 + 1) >> 32;
}

// Appends one digit or more to `digits`, which wraps round if there are too many.
inline Position read_digits(Position at, uint64_t& digits) {
  require(is_digit(*at));
  do {
    uint64_t word = word_at(at);
    int count = leading_digits(word);
    digits = digits * kPowers[static_cast<size_t>(count)].ten + value_of_digits(word, count);
    at += count;
  } while (is_digit(*at));
  return at;
}

inline double short_quotient(uint64_t digits, int64_t places) {
  if (FLT_EVAL_METHOD != 0) return long_quotient(digits, places);  // the division would round twice
  auto ten = static_cast<int64_t>(kPowers[static_cast<size_t>(places)].ten);
  return static_cast<double>(static_cast<int64_t>(digits)) / static_cast<double>(ten);
}

inline Position read_any_number(Position start, double& value) {
  bool negative = *start == '-';
  uint64_t digits = 0;
  Position first = start + negative, point = read_digits(first, digits);
  require(*first != '0' || point == first + 1);
  Position at = *point == '.' ? read_digits(point + 1, digits) : point;
  int64_t places = at == point ? 0 : at - point - 1, count = point - first + places;
  if (count <= 15 && (*at | 0x20) != 'e') {
    value = short_quotient(digits, places);
  } else {
    for (Position zero = first; count > 19 && zero < at && !('1' <= *zero); ++zero) count -= *zero == '0';
    bool fits = count <= 19;
    if ((*at | 0x20) == 'e') {
      uint64_t exponent = 0;
      Position sign = at + 1;
      at = read_digits(sign + (*sign == '+' || *sign == '-'), exponent);
      fits = fits && at - sign < 9;
      if (fits) places += *sign == '-' ? static_cast<int64_t>(exponent) : -static_cast<int64_t>(exponent);
    }
    require(at - start <= kLongestNumber);
    value = fits ? long_quotient(digits, places) : kNaN;
  }
  if (negative && (digits || at != start + 2)) value = -value;  // "-0" is an integer, which has no sign
  return at;
}

// The value is NaN for the rare number that Python must read.
inline Position read_number(Position at, double& value) {
  ShortDecimal number(at);
  if (!number.found) return read_any_number(at, value);
  uint64_t word = word_at(at), before_point = first_bytes(~uint64_t{0}, number.point);
  uint64_t digits = value_of_digits((word & before_point) | (word >> 8 & ~before_point), number.size - 1);
  value = short_quotient(digits, number.size - number.point - 1);
  return at + number.size;
}

// A whole number from 0 to 2^31 - 1, with no point.
inline Position read_count(Position start, int64_t& value) {
  uint64_t digits = 0;
  Position at = read_digits(start, digits);
  require(at - start <= 10 && digits >> 31 == 0 && (*start != '0' || at == start + 1));
  value = static_cast<int64_t>(digits);
  return at;
}
