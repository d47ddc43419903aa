// Stable sorting of rows by radix. An entry is a key in the upper half of a word, and its row in the lower.
#pragma once

#include <cstring>

#include "columns.h"

inline namespace of_boxes {

using Entry = uint64_t;

inline Entry entry_of(uint64_t key, int64_t row) { return key << 32 | static_cast<uint32_t>(row); }
inline uint32_t key_of(Entry entry) { return static_cast<uint32_t>(entry >> 32); }
inline int64_t row_of(Entry entry) { return static_cast<uint32_t>(entry); }

// A key that rises as scores fall. Both zeros get the same, and so do the doubles that round to one float.
template <class T>
uint32_t falling_key(T score) {
  float narrow = static_cast<float>(score);
  uint32_t bits;
  std::memcpy(&bits, &narrow, sizeof bits);
  uint32_t magnitude = bits & 0x7FFFFFFFu;
  return bits >> 31 ? 0x80000000u + magnitude : 0x80000000u - magnitude;
}

// Sorts entries whose rows rise.
void sort_entries(Span<Entry> entries);

// Orders the sorted entries of each `falling_key` by their scores in full, `score_of(row)`.
template <class ScoreOf>
void break_ties(Span<Entry> entries, ScoreOf&& score_of) {
  std::vector<std::pair<double, Entry>> run;
  for (int64_t start = 0, stop; start < entries.size; start = stop) {
    for (stop = start + 1; stop < entries.size && key_of(entries[stop]) == key_of(entries[start]);) ++stop;
    if (stop == start + 1) continue;
    run.clear();
    for (Entry entry : entries.slice(start, stop)) {
      run.emplace_back(-score_of(row_of(entry)), entry);
      require(run.back().first == run.back().first);
    }
    if (std::is_sorted(run.begin(), run.end())) continue;
    std::sort(run.begin(), run.end());
    for (int64_t place = start; place < stop; ++place) entries[place] = run[place - start].second;
  }
}

}  // namespace of_boxes
