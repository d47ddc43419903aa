// The loop of repeats.py. Only the matched pairs are repeated: the other detections are just counted.

#include <cmath>

#include "columns.h"
#include "native/binding.h"

namespace {

constexpr int64_t kMostCopies = 1 << 16;

// A pair that bears on the curves of an area range.
struct Step {
  int64_t pair;
  int64_t seen;  // the detections that count up to its own: from the start of its run or, once repeated, of its class
  bool counted, hits;
};

// A run of tied detections, of which so many count.
struct Run {
  int64_t image, counted;
};

// A run that has the steps from `low` to `high`.
struct MatchedRun {
  int64_t run, low, high;
};

struct Ranking {
  Span<const int64_t> images, ties, positions;
  Span<const uint8_t> counted, ignored;  // in one area range
};

// What bears on the curves of one class in one area range, whatever the copies.
struct Outline {
  std::vector<Run> runs;
  std::vector<MatchedRun> matched;
  std::vector<Step> steps;

  Outline(const Ranking& ranking, int64_t start, int64_t stop) {
    auto first = [](Span<const int64_t> rising, int64_t value) {
      return std::lower_bound(rising.begin(), rising.end(), value) - rising.begin();
    };
    int64_t pair = first(ranking.positions, start);
    for (int64_t run = first(ranking.ties, start); run < ranking.images.size && ranking.ties[run] < stop; ++run) {
      int64_t seen = 0, low = length(steps);
      for (int64_t place = ranking.ties[run]; place < ranking.ties[run + 1]; ++place) {
        bool counts = ranking.counted.at(place);
        seen += counts;
        for (; pair < ranking.positions.size && ranking.positions[pair] == place; ++pair) {
          if (counts || !ranking.ignored[pair]) steps.push_back({pair, seen, counts, !ranking.ignored[pair]});
        }
      }
      if (low < length(steps)) matched.push_back({length(runs), low, length(steps)});
      if (low < length(steps) || seen) runs.push_back({ranking.images[run], seen});
    }
  }

  // The steps of one resample. `before` is room for a number for each run.
  void repeat(Span<const int64_t> copies, Span<int64_t> before, std::vector<Step>& repeated) const {
    int64_t seen = 0, index = 0;
    for (Run run : runs) before[index++] = std::exchange(seen, seen + copies.at(run.image) * run.counted);
    repeated.clear();
    for (MatchedRun own : matched) {
      Run run = runs.data()[own.run];
      for (int64_t copy = 0; copy < copies[run.image]; ++copy) {
        for (int64_t step = own.low; step < own.high; ++step) {
          repeated.push_back(steps.data()[step]);
          repeated.back().seen += before[own.run] + copy * run.counted;
        }
      }
    }
  }
};

// Sets `samples` to how often the precision at each true positive enters the area, and returns the area's divisor.
double count_samples(Span<const double> recalls, int64_t positives, Span<double> samples) {
  double total = static_cast<double>(std::max<int64_t>(positives, 1));
  std::fill(samples.begin(), samples.end(), recalls.size ? 0.0 : 1.0);
  for (double recall : recalls) {
    double needed = std::ceil(recall * total);
    needed -= (needed - 1) / total >= recall;
    needed += needed / total < recall;
    double place = std::max(needed - 1, 0.0);
    if (place < static_cast<double>(samples.size)) ++samples[static_cast<int64_t>(place)];
  }
  return recalls.size ? static_cast<double>(recalls.size) : total;
}

// The sum of the sampled precisions of one curve. A pair's win is `stride` after the last one's.
double sum_of_curve(const std::vector<Step>& steps, const uint8_t* wins, int64_t stride, const double* samples,
                    int64_t* detections) {
  int64_t right = 0, matched = 0;
  for (Step step : steps) {  // what is no true positive is overwritten by the next
    bool won = wins[step.pair * stride];
    matched += won & step.counted;
    detections[right] = right + 1 + step.seen - matched;
    right += won & step.hits;
  }
  double best = 0, sum = 0;
  for (int64_t hit = right - 1; hit >= 0; --hit) {
    best = std::max(best, static_cast<double>(hit + 1) / static_cast<double>(detections[hit]));
    sum += best * samples[hit];
  }
  return sum;
}

Object repeated_areas(const View& given_copies, const View& given_images, const View& given_ties,
                      const View& given_counted, const View& given_starts, const View& given_positions,
                      const View& given_wins, const View& given_ignored, const View& given_positives,
                      const View& given_recalls) {
  Column<int64_t> copies(given_copies.shaped({-1, -1})), images(given_images.shaped({-1}));
  Column<int64_t> ties(given_ties.shaped({images.size + 1})), class_starts(given_starts.shaped({-1}));
  Column<int64_t> positions(given_positions.shaped({-1}));
  Column<double> recalls(given_recalls.shaped({-1}));
  int64_t resamples = given_copies.shape[0], width = given_copies.shape[1], classes = class_starts.size - 1;
  int64_t ranges = given_wins.shaped({positions.size, -1, -1}).shape[1], levels = given_wins.shape[2];
  require(classes >= 0);
  Column<int64_t> positives(given_positives.shaped({ranges, classes, resamples}));
  Span<const uint8_t> counted = given_counted.shaped({ranges, -1}).span<const uint8_t>();
  Span<const uint8_t> ignored = given_ignored.shaped({ranges, positions.size}).span<const uint8_t>();
  Span<const uint8_t> wins = given_wins.span<const uint8_t>();
  int64_t detections = given_counted.shape[1];
  require(detections <= kMostRows && static_cast<double>(levels) * positives.size < 0x1p40);
  require(std::is_sorted(ties.begin(), ties.end()) && std::is_sorted(positions.begin(), positions.end()));
  for (int64_t count : copies) require(0 <= count && count <= kMostCopies);

  Made<double> areas = make_tensor<double>({ranges, levels, classes, resamples});
  if (!areas.size) return areas.object;
  int threads = threads_for(std::min(classes * ranges, resamples * positions.size >> 12));
  in_threads(classes * ranges, threads, [&](int64_t job, int) {
    int64_t range = job / classes, label = job % classes;
    const Outline outline({images, ties, positions, counted.slice(range * detections, (range + 1) * detections),
                           ignored.slice(range * positions.size, (range + 1) * positions.size)},
                          class_starts[label], class_starts[label + 1]);
    Scratch<int64_t> before(length(outline.runs));
    std::vector<Step> steps;
    std::vector<double> samples;
    std::vector<int64_t> seen;
    for (int64_t resample = 0; resample < resamples; ++resample) {
      outline.repeat(copies.slice(resample * width, (resample + 1) * width), before, steps);
      samples.resize(steps.size()), seen.resize(steps.size());
      double divisor = count_samples(recalls, positives[job * resamples + resample], {samples.data(), length(samples)});
      for (int64_t level = 0; level < levels; ++level) {
        int64_t setting = range * levels + level;
        double sum =
            steps.empty() ? 0 : sum_of_curve(steps, &wins[setting], ranges * levels, samples.data(), seen.data());
        areas[(setting * classes + label) * resamples + resample] = sum / divisor;
      }
    }
  });
  return areas.object;
}

const Export<repeated_areas> exported_repeated_areas("repeated_areas");

}  // namespace
