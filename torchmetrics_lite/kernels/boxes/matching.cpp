// The loop of matching.py: one detection after another, with all thresholds at once as the bits of an integer.

#include "native/binding.h"
#include "order.h"

namespace {

using Levels = uint64_t;  // a set of thresholds

constexpr int64_t kPiece = 1 << 13;  // pairs

struct Problem {
  Column<int64_t> turns, truths;
  Column<double> overlaps, thresholds;
  Span<const uint8_t> reusable, ignored;
  int64_t ranges;
  bool nearest_only;
};

// Consecutive pairs that share no detection and no true object with any others.
struct Piece {
  int64_t start, stop;
  int64_t last_turn_before;
  std::vector<int64_t> chosen;  // the pairs that match
  std::vector<Levels> wins;     // [chosen, ranges]
};

// A cut is made wherever the pairs so far allow it, and taken back if a later one has an earlier turn.
std::vector<Piece> independent_pieces(const Problem& problem) {
  std::vector<Piece> pieces{{0, 0, -1, {}, {}}};
  int64_t last_turn = -1;
  for (int64_t pair = 0; pair < problem.turns.size; ++pair) {
    int64_t turn = problem.turns[pair];
    require(turn >= 0 && (!pair || problem.truths[pair - 1] <= problem.truths[pair]));
    while (turn <= pieces.back().last_turn_before) pieces.pop_back();
    if (pair - pieces.back().start >= kPiece && turn > last_turn && problem.truths[pair] != problem.truths[pair - 1])
      pieces.push_back({pair, pair, last_turn, {}, {}});
    last_turn = std::max(last_turn, turn);
    pieces.back().stop = pair + 1;
  }
  return pieces;
}

struct Option {
  double overlap;
  int64_t pair, truth;
  Levels reach;
};

void match(const Problem& problem, Piece& piece) {
  if (piece.start == piece.stop) return;
  const int64_t ranges = problem.ranges, objects = problem.reusable.size;
  Scratch<Entry> by_turn(piece.stop - piece.start);
  for (int64_t pair = piece.start; pair < piece.stop; ++pair) {
    uint64_t turn = static_cast<uint64_t>(problem.turns[pair]) - static_cast<uint64_t>(piece.last_turn_before);
    require(turn <= kMostRows);
    by_turn[pair - piece.start] = entry_of(turn, pair);
  }
  sort_entries(by_turn);

  int64_t first = problem.truths[piece.start], last = problem.truths[piece.stop - 1];
  require(0 <= first && first <= last && last < objects);
  Scratch<Levels> taken((last + 1 - first) * ranges, 0);
  Scratch<double> still_open(last + 1 - first, problem.thresholds[0]);  // the least overlap that can take each object
  std::vector<Option> options;
  std::vector<Levels> won;
  for (int64_t place = 0; place < by_turn.size;) {
    options.clear();
    for (uint32_t turn = key_of(by_turn[place]); place < by_turn.size && key_of(by_turn[place]) == turn; ++place) {
      int64_t pair = row_of(by_turn[place]), truth = problem.truths[pair];
      double overlap = problem.overlaps[pair];
      require(first <= truth && truth <= last && overlap == overlap);
      if (problem.nearest_only || overlap >= still_open[truth - first]) options.push_back({overlap, pair, truth, 0});
    }
    if (options.empty()) continue;
    if (options.size() > 1) {
      std::sort(options.begin(), options.end(), [&](const Option& one, const Option& other) {
        if (one.overlap != other.overlap) return one.overlap > other.overlap;
        return problem.nearest_only ? one.pair < other.pair : one.pair > other.pair;
      });
      if (problem.nearest_only) options.erase(options.begin() + 1, options.end());
    }
    for (Option& option : options) {
      int levels = 0;
      for (double threshold : problem.thresholds) levels += option.overlap >= threshold;
      option.reach = (Levels{1} << levels) - 1;
    }

    won.resize(options.size() * ranges);
    for (int64_t range = 0; range < ranges; ++range) {
      Levels settled = 0;
      auto take = [&](int64_t index) {
        const Option& option = options[index];
        Levels& gone = taken[(option.truth - first) * ranges + range];
        Levels levels = won[index * ranges + range] = option.reach & ~(gone | settled);
        settled |= levels;
        gone |= problem.reusable[option.truth] ? 0 : levels;
      };
      if (options.size() == 1) {
        take(0);
        continue;
      }
      for (bool last_resort : {false, true}) {
        for (int64_t index = 0; index < length(options); ++index) {
          if ((problem.ignored[range * objects + options[index].truth] != 0) == last_resort) take(index);
        }
      }
    }

    for (int64_t index = 0; index < length(options); ++index) {
      Levels anywhere = 0, everywhere = ~Levels{0};
      int64_t object = options[index].truth - first, level = 0;
      for (int64_t range = 0; range < ranges; ++range)
        anywhere |= won[index * ranges + range], everywhere &= taken[object * ranges + range];
      if (!anywhere) continue;
      for (int64_t next = 0; next < problem.thresholds.size - 1; ++next)
        level += (level == next) & (everywhere >> next);
      still_open[object] = problem.thresholds[level];
      piece.chosen.push_back(options[index].pair);
      for (int64_t range = 0; range < ranges; ++range) piece.wins.push_back(won[index * ranges + range]);
    }
  }
}

Object match_pairs(const View& given_order, const View& turns, const View& truths, const View& overlaps,
                   const View& reusable, const View& ignored, const View& thresholds, bool nearest_only) {
  Column<int64_t> order(given_order.shaped({-1}));
  const Problem problem{Column<int64_t>(turns.shaped({-1})),
                        Column<int64_t>(truths.shaped({turns.size})),
                        Column<double>(overlaps.shaped({turns.size})),
                        Column<double>(thresholds.shaped({-1})),
                        reusable.shaped({-1}).span<const uint8_t>(),
                        ignored.shaped({-1, reusable.size}).span<const uint8_t>(),
                        ignored.shape[0],
                        nearest_only};
  const int64_t levels = thresholds.size;
  require(0 < levels && levels < 64 && turns.size <= kMostRows);
  std::vector<Piece> pieces = independent_pieces(problem);
  int threads = threads_for(length(pieces));
  in_threads(length(pieces), threads, [&](int64_t piece, int) { match(problem, pieces[piece]); });

  std::vector<int64_t> starts{0};
  for (const Piece& piece : pieces) starts.push_back(starts.back() + length(piece.chosen));
  Made<int64_t> rows = make_tensor<int64_t>({starts.back()}), partners = make_tensor<int64_t>({starts.back()});
  Made<uint8_t> wins = make_flags({starts.back(), problem.ranges, levels});
  in_threads(length(pieces), threads, [&](int64_t piece, int) {
    int64_t place = starts[piece];
    uint8_t* flags = wins.data + place * problem.ranges * levels;
    for (int64_t pair : pieces[piece].chosen)
      rows[place] = order.at(problem.turns[pair]), partners[place++] = problem.truths[pair];
    for (Levels won : pieces[piece].wins) {
      for (int64_t level = 0, count = levels; level < count; ++level) *flags++ = won >> level & 1;
    }
  });
  return tuple({rows.object, partners.object, wins.object});
}

const Export<match_pairs> exported("match_pairs");

}  // namespace
