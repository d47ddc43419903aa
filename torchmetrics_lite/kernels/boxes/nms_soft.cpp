// The loop of nms_soft.py, over a table from which each box leaves when it is kept or falls too low.

#include <cmath>
#include <limits>

#include "columns.h"
#include "geometry.h"
#include "native/binding.h"

namespace {

struct Options {
  double iou_threshold, sigma, least;
  int64_t limit;
};

void decay_group(BoxColumns<const double> given, Span<const double> first_scores, const Options& options,
                 Span<double> result) {
  int64_t left = result.size;
  Scratch<double> numbers(5 * left), scores(left), ious(left, 0);
  Scratch<int64_t> rows(left);
  BoxColumns<double> boxes{numbers.data, left};
  for (int64_t row = 0; row < left; ++row) {
    auto [x1, y1, x2, y2, area] = given[row];
    boxes.set(row, {x1, y1, x2, y2, area});
    scores[row] = first_scores[row], rows[row] = row;
  }
  auto remove = [&](int64_t place) {
    boxes.set(place, boxes[--left]);
    scores[place] = scores[left], ious[place] = ious[left], rows[place] = rows[left];
  };
  for (int64_t step = 0; step < options.limit; ++step) {
    int64_t best = -1;
    double highest = -1;
    for (int64_t place = 0; place < left;) {
      double iou = ious[place], &score = scores[place];
      if (iou > options.iou_threshold) score *= options.sigma != 0 ? std::exp(-(iou * iou) / options.sigma) : 1 - iou;
      if (score < options.least) {
        remove(place);
        continue;
      }
      if (score >= highest && (best < 0 || score > highest || rows[place] < rows[best])) best = place, highest = score;
      ++place;
    }
    if (best < 0) return;
    result[rows[best]] = highest;
    Box<double> kept = boxes[best];
    remove(best);
    vectorised([=, out = ious.data]() LOOP {
      for (int64_t place = 0; place < left; ++place) out[place] = kept.iou(boxes[place]);
    });
  }
}

Object decay(const View& given_columns, const View& given_scores, const View& given_sizes, double iou_threshold,
             double sigma, double least, int64_t limit) {
  Column<double> scores(given_scores.shaped({-1})), columns(given_columns.shaped({5, scores.size}));
  require(iou_threshold >= 0);
  std::vector<int64_t> starts{0};
  for (int64_t size : Column<int64_t>(given_sizes.shaped({-1}))) {
    require(0 <= size && size <= scores.size - starts.back());
    starts.push_back(starts.back() + size);
  }
  Made<double> result = make_tensor<double>({scores.size});
  std::fill(result.begin(), result.end(), std::numeric_limits<double>::quiet_NaN());
  {
    int64_t groups = length(starts) - 1;
    WithoutGil others_run(groups == 1);
    in_threads(groups, threads_for(std::min(groups, scores.size >> 10)), [&](int64_t group, int) {
      int64_t start = starts[group], stop = starts[group + 1];
      decay_group({columns.data + start, scores.size}, scores.slice(start, stop), {iou_threshold, sigma, least, limit},
                  result.slice(start, stop));
    });
  }
  return result.object;
}

const Export<decay> exported("decay");

}  // namespace
