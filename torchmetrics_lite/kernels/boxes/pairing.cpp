// The loop of pairing.py: the pairs are taken best first, each if both its boxes are still free.

#include <cmath>

#include "native/binding.h"
#include "order.h"

namespace {

Object pair_off(const View& given_turns, const View& given_truths, const View& given_overlaps, int64_t detections,
                int64_t objects) {
  Column<int64_t> turns(given_turns.shaped({-1})), truths(given_truths.shaped({turns.size}));
  Column<double> overlaps(given_overlaps.shaped({turns.size}));
  require(turns.size <= kMostRows);
  Made<double> result = make_tensor<double>({objects});
  Made<uint8_t> used = make_flags({detections});
  {
    WithoutGil others_run(turns.size > kRowsOfPiece);
    std::fill(result.begin(), result.end(), std::numeric_limits<double>::quiet_NaN());
    std::fill(used.begin(), used.end(), uint8_t{0});
    Scratch<Entry> entries(turns.size);
    for (int64_t pair = 0; pair < turns.size; ++pair) entries[pair] = entry_of(falling_key(overlaps[pair]), pair);
    sort_entries(entries);
    break_ties(entries, [&](int64_t pair) { return overlaps[pair]; });
    for (Entry entry : entries) {
      uint8_t& is_used = used.at(turns[row_of(entry)]);
      double& overlap = result.at(truths[row_of(entry)]);
      if (!is_used && std::isnan(overlap)) is_used = 1, overlap = overlaps[row_of(entry)];
    }
  }
  return tuple({result.object, used.object});
}

const Export<pair_off> exported("pair_off");

}  // namespace
