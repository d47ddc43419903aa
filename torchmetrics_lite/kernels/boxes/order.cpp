// The loops of order.py.

#include "order.h"

#include "native/binding.h"

void of_boxes::sort_entries(Span<Entry> entries) {
  constexpr int kMostBits = 11;  // of a digit
  if (entries.size < 48) return std::sort(entries.begin(), entries.end());
  Entry differing = 0;
  for (Entry entry : entries) differing |= entry ^ entries[0];
  int width = 0;
  while (differing >> 32 >> width) ++width;
  if (!width) return;
  int passes = static_cast<int>(pieces_of(width, entries.size < 1024 ? 8 : kMostBits));
  int bits = static_cast<int>(pieces_of(width, passes));
  Entry mask = (Entry{1} << bits) - 1;
  Scratch<Entry> spare(entries.size);
  Span<Entry> from = entries, to = spare;
  uint32_t slots[1 << kMostBits];
  for (int shift = 32; shift < 32 + width; shift += bits) {
    std::fill_n(slots, mask + 1, 0u);
    for (Entry entry : from) ++slots[entry >> shift & mask];
    uint32_t total = 0;
    for (Entry digit = 0; digit <= mask; ++digit) total += std::exchange(slots[digit], total);
    for (Entry entry : from) to[slots[entry >> shift & mask]++] = entry;
    std::swap(from, to);
  }
  if (from.data != entries.data) std::copy(from.begin(), from.end(), entries.data);
}

namespace {

// A counting sort of `size` places: calls `put(place, slot)` for each, and gives where each group starts, and the end.
// Each thread counts a stretch of its own, so the slots are the same for any number of them.
template <class GroupOf, class Put>
Scratch<int64_t> deal(int64_t size, int64_t count, GroupOf&& group_of, Put&& put) {
  require(size <= kMostRows && 0 <= count && count <= 4 * size + 4096);
  int threads = threads_for(size / std::max(kRowsOfPiece, count));
  Scratch<int32_t> groups(size), slots(threads * count, 0);
  in_threads(threads, threads, [&](int64_t part, int) {
    Span<int32_t> own = slots.slice(part * count, (part + 1) * count);
    for (int64_t place = size * part / threads, stop = size * (part + 1) / threads; place < stop; ++place) {
      int64_t group = group_of(place);
      ++own.at(group), groups[place] = static_cast<int32_t>(group);
    }
  });
  Scratch<int64_t> starts(count + 1);
  int32_t total = 0;
  for (int64_t group = 0; group < count; ++group) {
    starts[group] = total;
    for (int part = 0; part < threads; ++part) total += std::exchange(slots[part * count + group], total);
  }
  starts[count] = total;
  in_threads(threads, threads, [&](int64_t part, int) {
    int32_t* own = slots.data + part * count;
    for (int64_t place = size * part / threads, stop = size * (part + 1) / threads; place < stop; ++place)
      put(place, own[groups[place]]++);
  });
  return starts;
}

Object regroup(const View& given_order, const View& given_groups, int64_t count) {
  Column<int64_t> order(given_order.shaped({-1})), groups(given_groups.shaped({-1}));
  Made<int64_t> result = make_tensor<int64_t>({order.size});
  deal(
      order.size, count, [&](int64_t place) { return groups.at(order[place]); },
      [&](int64_t place, int64_t slot) { result[slot] = order[place]; });
  return result.object;
}

// The groups are dealt first, so that each is sorted within a core's cache.
Object best_by_group(const View& given_scores, const View& given_groups, int64_t count) {
  Column<double> scores(given_scores.shaped({-1}));
  Column<int64_t> groups(given_groups.shaped({scores.size}));
  Made<int64_t> order = make_tensor<int64_t>({scores.size});
  Span<Entry> entries{reinterpret_cast<Entry*>(order.data), order.size};
  std::atomic<bool> rounded{false};
  Scratch<int64_t> starts = deal(
      scores.size, count, [&](int64_t row) { return groups[row]; },
      [&](int64_t row, int64_t slot) {
        entries[slot] = entry_of(falling_key(scores[row]), row);
        if (!rounded && static_cast<float>(scores[row]) != scores[row]) rounded = true;
      });
  in_threads(count, threads_for(std::min(count, scores.size >> 13)), [&](int64_t group, int) {
    Span<Entry> own = entries.slice(starts[group], starts[group + 1]);
    sort_entries(own);
    if (rounded) break_ties(own, [&](int64_t row) { return scores[row]; });
    for (Entry& entry : own) entry = static_cast<Entry>(row_of(entry));
  });
  Made<int64_t> bounds = make_tensor<int64_t>({starts.size});
  std::copy(starts.begin(), starts.end(), bounds.data);
  return tuple({order.object, bounds.object});
}

Object ranks_in_groups(const View& given_order, const View& given_groups) {
  Column<int64_t> order(given_order.shaped({-1})), groups(given_groups.shaped({order.size}));
  Made<int64_t> ranks = make_tensor<int64_t>({order.size});
  int64_t deepest = 0;
  {
    WithoutGil others_run(order.size > kRowsOfPiece);
    int64_t rank = -1, last = 0;
    for (int64_t row : order) {
      int64_t group = groups.at(row);
      ranks[row] = rank = (rank + 1) * (group == std::exchange(last, group));
      deepest = std::max(deepest, rank + 1);
    }
  }
  return tuple({ranks.object, integer(deepest)});
}

// The places that have one row are chained, so that one walk along the order meets them all.
Object places_in_order(const View& given_order, const View& given_rows) {
  Column<int64_t> order(given_order.shaped({-1})), rows(given_rows.shaped({-1}));
  require(rows.size <= kMostRows);
  Made<int64_t> positions = make_tensor<int64_t>({rows.size}), places = make_tensor<int64_t>({rows.size});
  {
    WithoutGil others_run(order.size > kRowsOfPiece);
    Scratch<int32_t> first(order.size, -1), next(rows.size), met(order.size);
    for (int64_t place = rows.size - 1; place >= 0; --place)
      next[place] = std::exchange(first.at(rows[place]), static_cast<int32_t>(place));
    for (int64_t position = 0; position < order.size; ++position) met[position] = first.at(order[position]);
    int64_t count = 0;
    for (int64_t position = 0; position < order.size; ++position) {
      for (int32_t place = met[position]; place >= 0; place = next[place]) {
        positions.at(count) = position;
        places[count++] = place;
      }
    }
    require(count == rows.size);
  }
  return tuple({positions.object, places.object});
}

const Export<regroup> exported_regroup("regroup");
const Export<best_by_group> exported_best_by_group("best_by_group");
const Export<ranks_in_groups> exported_ranks_in_groups("ranks_in_groups");
const Export<places_in_order> exported_places_in_order("places_in_order");

}  // namespace
