// The loops of segmentation/masks.py and of `Overlaps._scores`.

#include <cmath>

#include "counting/tables.h"
#include "native/binding.h"
#include "native/part.h"
#include "native/vectors.h"

namespace {

template <class T>
void label_block(const View& values, int64_t start, int64_t count, bool takes_scores, int32_t* best) {
  T buffer[kCountedBlock], tops[kCountedBlock];
  int32_t ones[kCountedBlock], scored[kCountedBlock];
  std::fill_n(tops, count, -INFINITY);
  for (int32_t* zeroed : {best, +ones, +scored}) std::fill_n(zeroed, count, 0);
  for (int32_t label = 0; label < values.shape[1]; ++label) {
    const T* plane = values.select(1, label).read(start, count, buffer);
    vectorised([&tops, &ones, &scored, best, plane, count, label]() LOOP {
      for (int64_t index = 0; index < count; ++index) {
        T value = plane[index], top = tops[index];
        int32_t better = -int32_t{value > top};
        best[index] = (label & better) | (best[index] & ~better);
        tops[index] = value > top ? value : top;
        ones[index] += value == 1;
        scored[index] |= ((value != 0) & (value != 1)) | 2 * (value != value);
      }
    });
  }
  bool good = true;
  for (int64_t index = 0; index < count; ++index)
    good &= scored[index] ? takes_scores && scored[index] == 1 : ones[index] == 1;
  require(good);
}

// Each pixel's one class, from masks or, if it `takes_scores`, from those. It declines masks that overlap or have none.
Object only_classes(const View& values, bool takes_scores) {
  require(values.ndim > 2 && values.size > 0 && values.shape[1] < (1 << 30));
  View plane = values.select(1, 0);
  Made<int32_t> labels = make_tensor<int32_t>(Shape(plane.shape, plane.shape + plane.ndim));
  int64_t piece = 16 * kCountedBlock, pieces = pieces_of(plane.size, piece);
  in_threads(pieces, threads_for(pieces), [&](int64_t index, int) {
    for (int64_t at = index * piece; at < std::min(plane.size, (index + 1) * piece); at += kCountedBlock) {
      auto loop = values.type == Type::Float64 ? label_block<double> : label_block<float>;
      loop(values, at, std::min(kCountedBlock, plane.size - at), takes_scores && values.floating(), labels.data + at);
    }
  });
  return labels.object;
}

double share(double part, double whole) { return whole ? part / whole : 0; }

// The sums over the samples, from their counts: `[N, 3, classes]` of classes, or `[N, classes, 2, 2, 2]` of masks.
// The class 0 has a score if it is `with_background`. With `one_image`, IoU takes all the samples as one.
Object score_regions(const View& counts, int64_t readings, bool with_background, std::optional<int64_t> ignored,
                     bool one_image) {
  bool of_masks = counts.ndim == 5;
  of_masks ? counts.shaped({-1, -1, 2, 2, 2}) : counts.shaped({-1, 3, -1});
  Span<const int64_t> all = counts.span<const int64_t>();
  int64_t classes = counts.shape[of_masks ? 1 : 2];
  require(readings == 1 || readings == 2);
  auto pooled = make_part<double>({readings, 3, classes}), dice = make_part<double>({readings, 2, classes});
  auto iou = make_part<double>({readings, 2, classes}), samples = make_part<double>({readings, 4});
  for (int64_t reading = 0; reading < readings; ++reading) {
    double *sums = &pooled[reading * 3 * classes], *own_dice = &dice[reading * 2 * classes];
    double *own_iou = &iou[reading * 2 * classes], *means = &samples[reading * 4];
    for (int64_t sample = 0; sample < counts.shape[0]; ++sample) {
      double all_dice = 0, present = 0, weighted = 0, all_hits = 0, all_true = 0, all_both = 0;
      for (int64_t label = 0; label < classes; ++label) {
        if (classes > 1 && ((label == 0 && !with_background) || label == ignored)) continue;
        auto cell = [&](int64_t truth, int64_t predicted, int64_t row) -> double {
          if (!of_masks) return static_cast<double>(all[(sample * 3 + row) * classes + label]);
          const int64_t* four = &all[(sample * classes + label) * 8 + 4 * truth];
          return static_cast<double>(reading && classes == 1 ? four[predicted] + four[2 + predicted]
                                                             : four[2 * predicted] + four[2 * predicted + 1]);
        };
        double hits = cell(1, 1, 0), truth = hits + cell(1, 0, 1), both = truth + hits + cell(0, 1, 2);
        double score = share(2 * hits, both);
        sums[label] += hits, sums[classes + label] += truth, sums[2 * classes + label] += both;
        own_dice[label] += score, own_dice[classes + label] += both > 0;
        own_iou[label] += share(hits, both - hits), own_iou[classes + label] += both > 0;
        all_dice += score, present += both > 0, weighted += score * truth;
        all_hits += hits, all_true += truth, all_both += both;
      }
      means[0] += share(all_dice, present), means[1] += share(2 * all_hits, all_both);
      means[2] += share(weighted, all_true), means[3] += all_both > 0;
    }
    for (int64_t label = 0; one_image && label < classes; ++label) {
      double hits = sums[label], both = sums[2 * classes + label];
      own_iou[label] = share(hits, both - hits), own_iou[classes + label] = both > 0;
    }
  }
  static const Name names[] = {Name("pooled"), Name("dice"), Name("iou"), Name("samples")};
  Dict parts;
  parts.set(names[0], pooled.object).set(names[1], dice.object).set(names[2], iou.object).set(names[3], samples.object);
  return std::move(parts);
}

const Export<only_classes> exported_only_classes("only_classes");
const Export<score_regions> exported_score_regions("score_regions");

}  // namespace
