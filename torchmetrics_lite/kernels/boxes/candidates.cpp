// The loops of candidates.py: each true object meets the detections of its group, which are found by bisection.

#include <cmath>
#include <limits>

#include "columns.h"
#include "geometry.h"
#include "native/binding.h"

namespace {

constexpr int64_t kPiece = 1 << 11;  // true objects

View part_of(PyObject* side, Py_ssize_t place) {
  require(PyTuple_Check(side) && PyTuple_Size(side) == 3);
  return View(PyTuple_GetItem(side, place));
}

// As `Side`, with corners if T is double, and otherwise slots.
template <class T>
struct Side {
  explicit Side(PyObject* side)
      : group(part_of(side, 2).shaped({-1})),
        area(part_of(side, 1).shaped({group.size})),
        geometry(kWidth == 4 ? part_of(side, 0).shaped({group.size, 4}) : part_of(side, 0).shaped({group.size})) {}

  static constexpr int kWidth = std::is_same_v<T, double> ? 4 : 1;
  Column<int64_t> group;
  Column<double> area;
  Column<T> geometry;
};

struct Pair {
  int32_t turn, truth;
  double overlap;
};

struct Turns {
  int64_t start, stop;
};

// The first turn from `start` to `stop` of which `is_before` does not hold, or `stop`.
template <class IsBefore>
int64_t bisect(int64_t start, int64_t stop, IsBefore&& is_before) {
  if (start == stop) return start;
  for (int64_t size = stop - start; size > 1; size -= size / 2) start += size / 2 * is_before(start + size / 2 - 1);
  return start + is_before(start);
}

// The same among all turns. Steps that double from a `guess` narrow it down first.
template <class IsBefore>
int64_t gallop(int64_t turns, int64_t guess, IsBefore&& is_before) {
  int64_t start = guess, stop = guess;
  for (int64_t step = 16; start > 0 && !is_before(start - 1); step *= 2)
    stop = start - 1, start = std::max<int64_t>(start - step, 0);
  for (int64_t step = 16; stop < turns && is_before(stop); step *= 2)
    start = stop + 1, stop = std::min(stop + step, turns);
  return bisect(start, stop, is_before);
}

void prefetch([[maybe_unused]] const void* address) {
#if defined(__GNUC__)
  __builtin_prefetch(address);
#endif
}

// As `close_pairs`. It declines if there are more than `most` pairs to compare.
template <class T, class OverlapOf>
Object close_pairs(const View& given_order, const Side<T>& found, Span<const int64_t> true_groups, double least,
                   std::optional<int64_t> most, OverlapOf&& overlap_of) {
  Column<int64_t> order(given_order.shaped({-1}));
  Span<const int64_t> groups = found.group;
  int64_t pieces = pieces_of(true_groups.size, kPiece), compared = 0;
  require(std::max(order.size, true_groups.size) <= kMostRows);
  Scratch<Turns> rivals(true_groups.size);
  in_pieces(true_groups.size, kPiece, [&](int64_t start, int64_t stop) {
    for (int64_t truth = start, first = 0; truth < stop; ++truth) {
      int64_t group = true_groups[truth];
      first = gallop(order.size, first, [&](int64_t turn) { return groups.at(order[turn]) < group; });
      rivals[truth] = {first, gallop(order.size, first, [&](int64_t turn) { return groups.at(order[turn]) <= group; })};
    }
  });
  for (Turns turns : rivals) require(!most || (compared += turns.stop - turns.start) <= *most);

  std::vector<std::vector<Pair>> parts(static_cast<size_t>(pieces));
  in_pieces(true_groups.size, kPiece, [&](int64_t start, int64_t stop) {
    std::vector<Pair> pairs;
    int64_t count = 0;
    for (int64_t truth = start; truth < stop; ++truth) {
      Turns soon = rivals[std::min(truth + 4, stop - 1)];
      for (int64_t turn = soon.start; turn < std::min(soon.stop, soon.start + 32); ++turn) {
        int64_t row = order[turn];
        prefetch(&found.area.at(row));
        prefetch(&found.geometry[row * Side<T>::kWidth]);
      }
      auto [first, end] = rivals[truth];
      if (count + end - first > length(pairs)) pairs.resize(static_cast<size_t>(count + end - first + 1024));
      for (int64_t turn = first; turn < end; ++turn) {  // a pair that is not close is overwritten by the next
        pairs[count] = {static_cast<int32_t>(turn), static_cast<int32_t>(truth), overlap_of(order[turn], truth)};
        count += pairs[count].overlap >= least;
      }
    }
    pairs.resize(static_cast<size_t>(count));
    parts[start / kPiece] = std::move(pairs);
  });

  std::vector<int64_t> starts{0};
  for (const std::vector<Pair>& part : parts) starts.push_back(starts.back() + length(part));
  Made<int64_t> turns = make_tensor<int64_t>({starts.back()}), truths = make_tensor<int64_t>({starts.back()});
  Made<double> overlaps = make_tensor<double>({starts.back()});
  in_threads(pieces, threads_for(pieces), [&](int64_t piece, int) {
    int64_t place = starts[piece];
    for (const Pair& pair : std::exchange(parts[piece], {}))
      turns[place] = pair.turn, truths[place] = pair.truth, overlaps[place++] = pair.overlap;
  });
  return tuple({turns.object, truths.object, overlaps.object});
}

double over_union(double shared, double area, double true_area, bool crowd) {
  double share = std::abs(shared / (crowd ? area : area + true_area - shared));
  return share <= std::numeric_limits<double>::max() ? share : 0;
}

Object box_pairs(const View& order, PyObject* found_side, PyObject* true_side, const View& given_crowd, double least,
                 std::optional<int64_t> most) {
  Side<double> found(found_side), real(true_side);
  Span<const uint8_t> crowd = given_crowd.shaped({real.group.size}).span<const uint8_t>();
  return close_pairs(order, found, real.group, least, most, [&](int64_t row, int64_t truth) {
    double area = found.area.at(row);
    double shared = Box<double>::at(&found.geometry[4 * row]).shared(Box<double>::at(&real.geometry[4 * truth]));
    return over_union(shared, area, real.area[truth], crowd[truth]);
  });
}

// `mask_pairs` or, with no crowds, `stored_pairs`.
Object table_pairs(const View& table, const View& order, PyObject* found_side, PyObject* true_side,
                   const std::optional<View>& given_crowd, double least) {
  Side<int64_t> found(found_side), real(true_side);
  Span<const uint8_t> crowd{};
  if (given_crowd) crowd = given_crowd->shaped({real.group.size}).span<const uint8_t>();
  table.shaped({-1});
  return close_pairs(order, found, real.group, least, std::nullopt, [&](int64_t row, int64_t truth) {
    int64_t start = found.geometry.at(row), column = real.geometry[truth];
    require(0 <= start && 0 <= column && column < table.size - start);
    double buffer, stored = *table.read(start + column, 1, &buffer);
    return given_crowd ? over_union(stored, found.area[row], real.area[truth], crowd[truth]) : stored;
  });
}

const Export<box_pairs> exported_box_pairs("box_pairs");
const Export<table_pairs> exported_table_pairs("table_pairs");

}  // namespace
