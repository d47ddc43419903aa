// Tables of counts: one for a whole batch, or one for each sample.
#pragma once

#include <optional>

#include "native/part.h"
#include "native/threads.h"
#include "native/view.h"

constexpr int64_t kCountedBlock = 2048;  // elements that a loop takes at once

// What is counted: `groups` tables, each of `units` that follow each other. To count a unit reads `cost` elements.
struct Work {
  int64_t groups, units, cost;
};

inline Work work_of(const View& target, bool samplewise, int64_t units, int64_t cost) {
  require(target.ndim > 0 && units > 0);
  return {samplewise ? target.shape[0] : 1, samplewise ? units / target.shape[0] : units, cost};
}

// Fills zeroed `tables` by `count(start, stop, table)`, for units of one group.
template <class T, class Count>
void tabulate(Span<T> tables, const Work& work, Count&& count) {
  constexpr int64_t kPiece = 1 << 17, kMostSpareCells = 1 << 20;
  int64_t cells = tables.size / work.groups, each = work.units * work.cost;
  if (work.groups == 1 && each <= kPiece) return count(int64_t{0}, work.units, tables.data);

  // A large group is split, and each of its parts gets a table. Small groups are taken several at a time.
  int64_t splits = std::clamp<int64_t>(std::min(each / kPiece, kMostSpareCells / tables.size), 1, work.units);
  int64_t together = splits > 1 ? 1 : std::max<int64_t>(kPiece / each, 1);
  int64_t pieces = pieces_of(work.groups, together) * splits;
  std::vector<T> spare(static_cast<size_t>(splits > 1 ? splits * tables.size : 0));
  T* all = splits > 1 ? spare.data() : tables.data;
  in_threads(pieces, threads_for(pieces), [&](int64_t piece, int) {
    int64_t split = piece % splits, first = piece / splits * together;
    for (int64_t group = first; group < std::min(first + together, work.groups); ++group) {
      int64_t start = group * work.units;
      count(start + work.units * split / splits, start + work.units * (split + 1) / splits,
            all + (group * splits + split) * cells);
    }
  });
  for (int64_t table = 0; splits > 1 && table < work.groups * splits; ++table) {
    for (int64_t cell = 0; cell < cells; ++cell) tables[table / splits * cells + cell] += all[table * cells + cell];
  }
}

// The part "counts": a table of that `shape`, or for each sample a row of one chunk.
template <class T, class Count>
Object counts_of(Shape shape, bool samplewise, const Work& work, Count&& count) {
  if (samplewise) shape.insert(shape.begin(), work.groups);
  Made<T> made = samplewise ? make_tensor<T>(shape) : make_part<T>(shape);
  if (samplewise) std::fill(made.begin(), made.end(), T{});
  tabulate<T>(made, work, count);
  return samplewise ? list_of(made.object) : made.object;
}

// The weights of some elements, if there are any. It declines those that are negative or not finite.
inline const double* weights_of(const std::optional<View>& weight, int64_t start, int64_t count, double* buffer) {
  if (!weight) return nullptr;
  const double* weights = weight->read(start, count, buffer);
  bool good = true;
  for (int64_t index = 0; index < count; ++index) good &= (weights[index] >= 0) & (weights[index] <= 0x1p1023);
  require(good);
  return weights;
}
