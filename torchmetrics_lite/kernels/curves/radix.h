// A radix sort of floats by their bits. It takes the same time on any processor, and a NaN cannot mislead it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "native/vectors.h"
#include "native/view.h"

constexpr int64_t kMostSorted = UINT32_MAX;  // so that a count or an index has 32 bits

template <class T>
using KeyOf = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;

// Floats order as their bits do, once all bits of the negative and the sign of the others are flipped.
template <class Key>
IN_LOOP Key key_of_bits(Key bits) {
  constexpr int kLast = 8 * sizeof(Key) - 1;
  return bits ^ ((Key{0} - (bits >> kLast)) | Key{1} << kLast);
}

template <class Key>
IN_LOOP Key bits_of_key(Key key) {
  constexpr int kLast = 8 * sizeof(Key) - 1;
  return key ^ (((key >> kLast) - 1) | Key{1} << kLast);
}

// A key with the place that it came from.
template <class Key>
struct Placed {
  Key key;
  uint32_t place;
};

inline uint32_t key_in(uint32_t key) { return key; }
inline uint64_t key_in(uint64_t key) { return key; }
template <class Key>
Key key_in(const Placed<Key>& item) {
  return item.key;
}

// Memory to sort in. As a tensor it gets huge pages, and those that are never written to cost nothing.
template <class Item>
struct Room {
  explicit Room(int64_t items) : made(make_tensor<uint8_t>({items, sizeof(Item)})) {}
  Item* data() const { return reinterpret_cast<Item*>(made.data); }
  Made<uint8_t> made;
};

template <class Item>
void insertion_sort(Item* items, int64_t size) {
  for (int64_t index = 1; index < size; ++index) {
    Item item = items[index];
    int64_t place = index;
    for (; place && key_in(item) < key_in(items[place - 1]); --place) items[place] = items[place - 1];
    items[place] = item;
  }
}

constexpr int kMostBits = 11;  // of a digit, so that its counters stay in the first cache

// Orders the items by `kDigits` digits of `bits` each, from the bit `lowest` up. It moves them between the two lists,
// once for each digit, the lowest first.
template <int kDigits, class Item>
void sort_by_digits(Item* items, Item* spare, int64_t size, int lowest, int bits) {
  uint32_t counts[kDigits][1 << kMostBits];
  for (uint32_t* own : counts) std::fill_n(own, 1 << bits, 0);
  vectorised([=, &counts]() LOOP {  // for the shifts that come with AVX2
    Item *from = items, *to = spare;
    auto digit_of = [=, mask = (1u << bits) - 1](Item item, int digit)
                        LOOP { return uint64_t{key_in(item)} >> std::min(lowest + digit * bits, 63) & mask; };
    for (int64_t index = 0; index < size; ++index) {
      Item item = from[index];
      for (int digit = 0; digit < kDigits; ++digit) ++counts[digit][digit_of(item, digit)];
    }
    for (int digit = 0; digit < kDigits; ++digit, std::swap(from, to)) {
      uint32_t *places = counts[digit], before = 0;
      for (int value = 0; value < 1 << bits; ++value) before += std::exchange(places[value], before);
      for (int64_t index = 0; index < size; ++index) {
        Item item = from[index];
        to[places[digit_of(item, digit)]++] = item;
      }
    }
  });
}

// Sorts by key, with room for as many items in `spare`. It orders them by the highest bits in which the keys differ,
// and then sorts each run that agrees in those. A long list takes one digit, after which its runs fit in the cache. Any
// other takes up to three, which leave few runs or none.
template <class Item>
void radix_sort(Item* items, Item* spare, int64_t size) {
  constexpr int64_t kCached = (1 << 21) / sizeof(Item);
  if (size <= 24) return insertion_sort(items, size);
  if (size <= 128) return std::sort(items, items + size, [](Item a, Item b) { return key_in(a) < key_in(b); });

  uint64_t differing = vectorised([=]() LOOP {
    decltype(key_in(*items)) found = 0;
    for (int64_t index = 0; index < size; ++index) found |= key_in(items[index]) ^ key_in(items[0]);
    return found;
  });
  if (!differing) return;
  int lowest = 0, width = 1;
  while (!(differing >> lowest & 1)) ++lowest;
  while (differing >> lowest >> 1 >> (width - 1)) ++width;
  // A short list would spend its time on the counters, and so would the runs of a long one if they were too many.
  int most = size < 2048 ? 8 : kMostBits;
  while (size > kCached && size >> most < 2048) --most;
  int digits = size > kCached ? 1 : std::min(3, (width + most - 1) / most);
  int bits = std::min(most, (width + digits - 1) / digits), skipped = std::max(width - digits * bits, 0);
  auto by_digits = digits == 1   ? sort_by_digits<1, Item>
                   : digits == 2 ? sort_by_digits<2, Item>
                                 : sort_by_digits<3, Item>;
  by_digits(items, spare, size, lowest + skipped, bits);
  if (digits % 2) std::copy_n(spare, size, items);

  for (int64_t start = 0; skipped && start + 1 < size; ++start) {
    auto agrees = [first = key_in(items[start]), shift = lowest + skipped](Item item) {
      return !((key_in(item) ^ first) >> shift);
    };
    if (!agrees(items[start + 1])) continue;
    Item* end = digits == 1 ? std::partition_point(items + start, items + size, agrees)
                            : std::find_if_not(items + start, items + size, agrees);
    radix_sort(items + start, spare, end - items - start);
    start = end - items - 1;
  }
}
