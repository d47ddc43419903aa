// Reading and writing the compressed strings that strings.py describes.
#pragma once

#include <array>

#include "native/vectors.h"
#include "native/view.h"

namespace masks {

constexpr int64_t kMaxPixels = 0x7FFFFFFF;
constexpr int kZero = '0', kBits = 5, kMore = 1 << kBits, kSign = kMore >> 1, kMaxDigits = 7;

// The number that each character is on its own. For one that is none, it is low enough to make any run negative.
inline constexpr auto kOneDigit = [] {
  std::array<int64_t, 256> numbers{};
  for (int64_t& number : numbers) number = -2 * kMaxPixels;
  for (int digit = 0; digit < kMore; ++digit) numbers[kZero + digit] = (digit ^ kSign) - kSign;
  return numbers;
}();

using Text = Span<const uint8_t>;

// Row `row` of `values`, which lies between two of the `offsets`.
template <class T>
Span<T> row_of(Span<T> values, Span<const int64_t> offsets, int64_t row) {
  int64_t start = offsets.at(row);
  return values.slice(start, offsets.at(row + 1));
}

// Reads the number at `place`, which is before the end, and moves past it. False if it is malformed.
IN_LOOP bool read_number(Text text, int64_t& place, int64_t& number) {
  number = 0;
  for (int shift = 0; shift < kBits * kMaxDigits && place < text.size; shift += kBits) {
    int digit = static_cast<uint8_t>(text[place++] - kZero);
    if (digit < kMore) {
      number += ((digit ^ kSign) - kSign) * (int64_t{1} << shift);
      return true;
    }
    if (digit >= 2 * kMore) return false;
    number += int64_t{digit - kMore} << shift;
  }
  return false;
}

// Calls `visit(start, stop)` for each run inside the mask, at most once for every two characters. Gives the sum of all
// runs, or -1 on coming to a fault. Whatever the text, the spans rise and lie between 0 and `kMaxPixels`.
template <class Visit>
IN_LOOP int64_t read_spans(Text text, Visit&& visit) {
  int64_t place = 0, end = 0, gap = 0, length = 0;
  for (bool first = true; place < text.size; first = false) {
    int64_t number;
    if (!read_number(text, place, number)) return -1;
    gap += number;
    int64_t start = end + gap;
    if (gap < 0 || start > kMaxPixels) return -1;
    if (place == text.size) return start;
    if (!read_number(text, place, number)) return -1;
    length += number, end = start + length;
    if (length < 0 || end > kMaxPixels) return -1;
    visit(start, end);
    if (first) {
      gap = 0;  // the third run stands for itself
      continue;
    }
    // Neighbouring columns are alike, so most numbers have one digit. Any other, and any fault, is left to the above.
    for (; place + 1 < text.size; place += 2) {
      int64_t next_gap = gap + kOneDigit[text[place]], next_length = length + kOneDigit[text[place + 1]];
      int64_t next_start = end + next_gap, next_end = next_start + next_length;
      if (static_cast<uint64_t>(next_gap | next_length | next_end) > kMaxPixels) break;
      gap = next_gap, length = next_length, end = next_end;
      visit(next_start, end);
    }
  }
  return end;
}

// Writes a number of at most 32 bits, for which `kMaxDigits` are room enough, and gives the place after it.
IN_LOOP uint8_t* write_number(int64_t number, uint8_t* place) {
  while (number < -kSign || number >= kSign) {
    int64_t digit = static_cast<int64_t>(static_cast<uint64_t>(number) % kMore);
    *place++ = static_cast<uint8_t>(kZero + kMore + digit);
    number = (number - digit) / kMore;
  }
  *place++ = static_cast<uint8_t>(kZero + static_cast<uint64_t>(number) % kMore);
  return place;
}

}  // namespace masks
