// The distinct ways in which the values of a field are written, numbered in the order in which they first come.
#pragma once

#include <vector>

#include "grammar.h"

// Some bytes of a padded text: one or more, and no zero.
struct Spelling {
  Position start;
  int64_t size;
  uint64_t hash;

  Spelling(Position from, Position to) : start(from), size(to - from), hash(0) {
    for (; to - from > 8; from += 8) hash = mixed(hash ^ word_at(from));
    hash = mixed(hash ^ first_bytes(word_at(from), to - from));
  }

  // No two words are mixed to the same, so the hash of a single word stands for it.
  bool operator==(const Spelling& other) const {
    return hash == other.hash && size == other.size && (size <= 8 || repeats(start, other.start, size));
  }

 private:
  static uint64_t mixed(uint64_t word) {
    word = (word ^ word >> 32) * 0x9e3779b97f4a7c15u;
    return word ^ word >> 32;
  }
};

class Spellings {
 public:
  std::vector<Spelling> distinct;

  int64_t place_of(const Spelling& spelling) {
    if (4 * distinct.size() >= slots.size()) grow();
    size_t& slot = slot_of(spelling);
    if (!slot) {
      distinct.push_back(spelling);
      slot = distinct.size();
    }
    return static_cast<int64_t>(slot - 1);
  }

 private:
  std::vector<size_t> slots;  // a hash table of places plus one, and 0 where it is free

  size_t& slot_of(const Spelling& spelling) {
    size_t mask = slots.size() - 1, index = static_cast<size_t>(spelling.hash) & mask;
    while (slots[index] && !(distinct[slots[index] - 1] == spelling)) index = (index + 1) & mask;
    return slots[index];
  }

  void grow() {
    size_t size = 64;
    while (size <= 4 * distinct.size()) size *= 2;
    slots.assign(size, 0);
    for (size_t place = 0; place < distinct.size(); ++place) slot_of(distinct[place]) = place + 1;
  }
};
