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

// Sorts by key, with room for as many items in `spare`. Three digits cover the highest bits in which the keys differ.
// That settles 32-bit keys, and leaves of longer ones only short runs, which are then sorted in their turn.
template <class Item>
void radix_sort(Item* items, Item* spare, int64_t size) {
  using Key = decltype(key_in(*items));
  constexpr int kDigits = 3, kBits = 11, kValues = 1 << kBits;  // so many counters stay in the first cache
  if (size <= 24) return insertion_sort(items, size);
  if (size <= 256) return std::sort(items, items + size, [](Item a, Item b) { return key_in(a) < key_in(b); });

  Key differing = 0;
  for (int64_t index = 0; index < size; ++index) differing |= key_in(items[index]) ^ key_in(items[0]);
  if (!differing) return;
  int lowest = 0;
  while (!(differing >> lowest & 1)) ++lowest;
  int unsorted = lowest;
  while (uint64_t{differing} >> unsorted >> (kDigits * kBits)) ++unsorted;
  auto digit_of = [=](const Item& item, int digit) {
    return uint64_t{key_in(item)} >> unsorted >> (digit * kBits) & (kValues - 1);
  };

  uint32_t counts[kDigits][kValues] = {};
  for (int64_t index = 0; index < size; ++index) {
    Item item = items[index];
    for (int digit = 0; digit < kDigits; ++digit) ++counts[digit][digit_of(item, digit)];
  }
  Item *from = items, *to = spare;
  for (int digit = 0; digit < kDigits; ++digit) {
    uint32_t *places = counts[digit], before = 0;
    if (places[digit_of(*from, digit)] == size) continue;
    for (int value = 0; value < kValues; ++value) before += std::exchange(places[value], before);
    for (int64_t index = 0; index < size; ++index) {
      Item item = from[index];
      to[places[digit_of(item, digit)]++] = item;
    }
    std::swap(from, to);
  }
  if (from != items) std::copy_n(from, size, items);

  for (int64_t start = 0; unsorted > lowest && start + 1 < size; ++start) {
    int64_t last = start;
    while (last + 1 < size && !((key_in(items[last + 1]) ^ key_in(items[start])) >> unsorted)) ++last;
    if (last > start) radix_sort(items + start, spare, last + 1 - start);
    start = last;
  }
}
