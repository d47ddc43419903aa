// The loops of curves.py, which walk the matched pairs of each class.

#include <cmath>

#include "columns.h"
#include "native/binding.h"

namespace {

struct Matches {
  Span<const uint8_t> counted, wins, ignored;
  Span<const int64_t> positions;
  int64_t detections, ranges, levels;
};

// The detections of a class are from `start` on, and its pairs from `low` to `high`.
struct Class {
  int64_t start, low, high;
};

// Adds the true positives of a class in one area range to `hits` [thresholds].
void count_hits(Matches matches, Class own, int64_t range, int64_t* hits) {
  for (int64_t pair = own.low; pair < own.high; ++pair) {
    if (matches.ignored[range * matches.positions.size + pair]) continue;
    const uint8_t* wins = matches.wins.data + (pair * matches.ranges + range) * matches.levels;
    for (int64_t level = 0; level < matches.levels; ++level) hits[level] += wins[level] != 0;
  }
}

// A pair that bears on the curves of an area range.
struct Step {
  int64_t pair;
  int32_t seen;  // the detections of its class that count, up to its own
  bool counted, hits;
};

// Calls `fill(threshold, pairs, detections)` with the true positives of each curve, and the detections up to each.
template <class Fill>
void trace(Matches matches, Class own, int64_t range, Fill&& fill) {
  Span<const uint8_t> counted = matches.counted.slice(range * matches.detections, (range + 1) * matches.detections);
  counted = counted.slice(own.start, own.low < own.high ? matches.positions[own.high - 1] + 1 : own.start);
  Scratch<int32_t> seen(counted.size);
  for (int32_t place = 0, count = 0; place < counted.size; ++place) seen[place] = count += counted[place] != 0;
  Scratch<Step> steps(own.high - own.low + 1);
  int64_t count = 0;
  for (int64_t pair = own.low; pair < own.high; ++pair) {
    require(matches.positions[pair] >= own.start);
    int64_t place = matches.positions[pair] - own.start;
    bool counts = counted.at(place), hits = !matches.ignored[range * matches.positions.size + pair];
    steps[count] = {pair, seen[place], counts, hits};
    count += counts | hits;
  }
  Scratch<int64_t> pairs(count + 1), detections(count + 1);
  const int64_t stride = matches.ranges * matches.levels;
  for (int64_t level = 0; level < matches.levels; ++level) {
    int64_t right = 0, matched = 0, offset = range * matches.levels + level;
    for (Step step : steps.slice(0, count)) {  // what is no true positive is overwritten by the next
      bool won = matches.wins[step.pair * stride + offset];
      matched += won & step.counted;
      pairs[right] = step.pair, detections[right] = right + 1 + step.seen - matched;
      right += won & step.hits;
    }
    fill(level, pairs.slice(0, right), detections.data);
  }
}

Object hit_precisions(const View& counted, const View& given_starts, const View& given_positions, const View& wins,
                      const View& ignored) {
  Column<int64_t> class_starts(given_starts.shaped({-1})), positions(given_positions.shaped({-1}));
  int64_t ranges = wins.shaped({positions.size, -1, -1}).shape[1], levels = wins.shape[2];
  const Matches matches{counted.shaped({ranges, -1}).span<const uint8_t>(),
                        wins.span<const uint8_t>(),
                        ignored.shaped({ranges, positions.size}).span<const uint8_t>(),
                        positions,
                        counted.shape[1],
                        ranges,
                        levels};
  int64_t classes = class_starts.size - 1;
  require(classes >= 0 && matches.detections <= kMostRows);
  Scratch<Class> members(classes);
  for (int64_t label = 0, pair = 0; label < classes; ++label) {
    members[label] = {class_starts[label], pair, pair};
    require(members[label].start >= 0 && class_starts[label + 1] <= matches.detections);
    while (pair < positions.size && positions[pair] < class_starts[label + 1]) members[label].high = ++pair;
  }

  require(static_cast<double>(ranges) * levels * classes < 0x1p40 && std::max(ranges, levels) < 1 << 20);
  Made<int64_t> starts = make_tensor<int64_t>({ranges * levels * classes + 1});
  auto curve_of = [&](int64_t range, int64_t level, int64_t label) {
    return (range * levels + level) * classes + label;
  };
  int threads = threads_for(std::min(classes * ranges, positions.size >> 12));
  in_threads(classes * ranges, threads, [&](int64_t job, int) {
    Scratch<int64_t> hits(levels, 0);
    count_hits(matches, members[job / ranges], job % ranges, hits.data);
    for (int64_t level = 0; level < levels; ++level) starts[curve_of(job % ranges, level, job / ranges)] = hits[level];
  });
  int64_t total = starts[starts.size - 1] = 0;
  for (int64_t& start : starts) total += std::exchange(start, total);

  Made<int64_t> hits = make_tensor<int64_t>({total});
  Made<double> precisions = make_tensor<double>({total});
  in_threads(classes * ranges, threads, [&](int64_t job, int) {
    int64_t range = job % ranges, label = job / ranges;
    trace(matches, members[label], range, [&](int64_t level, Span<int64_t> pairs, const int64_t* detections) {
      int64_t curve = curve_of(range, level, label), start = starts[curve];
      require(pairs.size == starts[curve + 1] - start);
      double best = 0;
      for (int64_t hit = pairs.size - 1; hit >= 0; --hit) {
        best = std::max(best, static_cast<double>(hit + 1) / static_cast<double>(detections[hit]));
        hits[start + hit] = pairs[hit], precisions[start + hit] = best;
      }
    });
  });
  return tuple({starts.object, hits.object, precisions.object});
}

// The rows of one curve.
template <class T>
Span<const T> curve_in(Span<const T> values, int64_t start, int64_t size) {
  require(0 <= start && 0 <= size && size <= values.size - start);
  return values.slice(start, start + size);
}

Object at_recalls(const View& given_values, const View& given_starts, const View& given_lengths,
                  const View& given_positives, const View& given_recalls) {
  int64_t ranges = given_starts.shaped({-1, -1, -1}).shape[0], levels = given_starts.shape[1];
  int64_t classes = given_starts.shape[2];
  Column<int64_t> starts(given_starts), lengths(given_lengths.shaped({ranges, levels, classes}));
  Column<int64_t> positives(given_positives.shaped({ranges, classes}));
  Column<double> values(given_values.shaped({-1})), recalls(given_recalls.shaped({-1}));
  Made<double> result = make_tensor<double>({ranges, levels, classes, recalls.size});
  if (!result.size) return result.object;
  in_pieces(positives.size, pieces_of(kRowsOfPiece, levels * recalls.size), [&](int64_t start, int64_t stop) {
    Scratch<int64_t> places(recalls.size);
    for (int64_t cell = start; cell < stop; ++cell) {
      double total = static_cast<double>(std::max<int64_t>(positives[cell], 1));
      for (int64_t index = 0; index < recalls.size; ++index) {
        double recall = recalls[index], needed = std::ceil(recall * total);
        needed -= (needed - 1) / total >= recall;
        needed += needed / total < recall;
        require(needed < 0x1p62);
        places[index] = static_cast<int64_t>(std::max(needed - 1, 0.0));
      }
      for (int64_t level = 0; level < levels; ++level) {
        int64_t curve = (cell / classes * levels + level) * classes + cell % classes;
        Span<const double> own = curve_in<double>(values, starts[curve], lengths[curve]);
        double* out = &result[curve * recalls.size];
        for (int64_t place : places) *out++ = place < own.size ? own[place] : 0;
      }
    }
  });
  return result.object;
}

Object hits_among(const View& given_flags, const View& given_pairs, const View& given_starts,
                  const View& given_lengths) {
  require(given_starts.same_shape(given_lengths));
  Span<const uint8_t> flags = given_flags.shaped({-1}).span<const uint8_t>();
  Column<int64_t> pairs(given_pairs.shaped({-1})), starts(given_starts), lengths(given_lengths);
  Made<int64_t> counts = make_tensor<int64_t>(Shape(given_starts.shape, given_starts.shape + given_starts.ndim));
  in_pieces(starts.size, starts.size / (pairs.size / (4 * kRowsOfPiece) + 1) + 1, [&](int64_t start, int64_t stop) {
    for (int64_t curve = start; curve < stop; ++curve) {
      int64_t count = 0;
      for (int64_t pair : curve_in<int64_t>(pairs, starts[curve], lengths[curve])) count += flags.at(pair) != 0;
      counts[curve] = count;
    }
  });
  return counts.object;
}

const Export<hit_precisions> exported_hit_precisions("hit_precisions");
const Export<at_recalls> exported_at_recalls("at_recalls");
const Export<hits_among> exported_hits_among("hits_among");

}  // namespace
