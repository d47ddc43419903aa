// The loops of pairs.py and of `pairs_by_sample`, and that of a multiclass task's exact matches.

#include "counting/choices.h"
#include "native/binding.h"

namespace {

constexpr int64_t kDenseCells = 1 << 15;  // a table of more cells than this, and than the batch has elements, is sparse

struct Layout {
  int64_t classes;
  bool matrix, pooled;  // `pooled` counts each element under class 0, as predicted rightly or as class 1

  // Calls `add(cell, element, whether it counts there)`. A branch on the data could not be predicted.
  template <class Add>
  void each_cell(int64_t count, const int64_t* truths, const int64_t* predictions, Add&& add) const {
    const int64_t width = classes, of_class = pooled ? 0 : -1;
    if (matrix) {
      for (int64_t index = 0; index < count; ++index) {
        int64_t truth = truths[index], counted = ~(truth >> 63);
        add((truth & counted) * width + predictions[index], index, counted & 1);
      }
      return;
    }
    for (int64_t index = 0; index < count; ++index) {
      int64_t truth = truths[index], predicted = predictions[index], counted = ~(truth >> 63);
      int64_t miss = truth != predicted;
      add((truth & counted & of_class) + width * miss, index, counted & 1);
      add(2 * width + ((predicted & of_class) | (miss & ~of_class)), index, counted & miss);
    }
  }
};

// `(cells, amounts or None)` for a Scatter.
Object sparse_counts(const Choices& choices, int64_t size, const std::optional<View>& weight, const Layout& layout) {
  std::vector<int64_t> truths(static_cast<size_t>(size)), predictions(truths), cells;
  std::vector<double> amounts, buffer(weight ? truths.size() : 0);
  int64_t piece = std::max<int64_t>((1 << 17) / choices.cost(), 1), pieces = pieces_of(size, piece);
  in_threads(pieces, threads_for(pieces), [&](int64_t index, int) {
    choices.each_block(index * piece, std::min(size, (index + 1) * piece),
                       [&](int64_t at, int64_t count, auto* true_block, auto* block) {
                         std::copy_n(true_block, count, truths.data() + at);
                         std::copy_n(block, count, predictions.data() + at);
                       });
  });
  const double* weights = weights_of(weight, 0, size, buffer.data());
  layout.each_cell(size, truths.data(), predictions.data(), [&](int64_t cell, int64_t index, int64_t counts) {
    if (counts) cells.push_back(cell);
    if (counts && weights) amounts.push_back(weights[index]);
  });
  return tuple({tensor_of(cells), weight ? tensor_of(amounts) : none()});
}

// The part "counts". `stated` is `num_classes`; without it all is counted as of two classes, for a micro average.
Object count_pairs(const View& preds, const View& target, std::optional<View> weight, std::optional<int64_t> stated,
                   std::optional<int64_t> ignored, int64_t top_k, bool matrix, bool samplewise) {
  require(stated.value_or(2) < (1 << 29) && (stated || !matrix) && target.ndim > samplewise);
  int64_t classes = stated.value_or(preds.ndim > target.ndim ? preds.shape[1] : int64_t{1} << 62);
  Choices choices(preds, target, classes, ignored, top_k);
  Layout layout{stated.value_or(2), matrix, !stated};
  if (weight) weight = weight->spread(target);
  Shape shape{matrix ? layout.classes : 3, layout.classes};
  if (!samplewise && shape[0] * shape[1] > std::max(kDenseCells, target.size)) {
    return sparse_counts(choices, target.size, weight, layout);
  }
  Work work = work_of(target, samplewise, target.size, choices.cost());
  if (!weight) {
    return counts_of<int64_t>(shape, samplewise, work, [&](int64_t start, int64_t stop, int64_t* table) {
      choices.each_block(start, stop, [&](int64_t, int64_t count, const int64_t* truths, const int64_t* predictions) {
        layout.each_cell(count, truths, predictions,
                         [=](int64_t cell, int64_t, int64_t counts) { table[cell] += counts; });
      });
    });
  }
  return counts_of<double>(shape, samplewise, work, [&](int64_t start, int64_t stop, double* table) {
    double buffer[kCountedBlock];
    choices.each_block(start, stop, [&](int64_t at, int64_t count, const int64_t* truths, const int64_t* predictions) {
      const double* weights = weights_of(weight, at, count, buffer);
      layout.each_cell(count, truths, predictions, [=](int64_t cell, int64_t index, int64_t counts) {
        table[cell] += weights[index] * static_cast<double>(counts);
      });
    });
  });
}

// The part "counts": the samples that are right everywhere, and the others.
Object match_classes(const View& preds, const View& target, int64_t classes, std::optional<int64_t> ignored,
                     bool samplewise) {
  Choices choices(preds, target, classes, ignored, 1);
  require(target.ndim > samplewise);
  int64_t length = target.size / target.shape[0];
  Work work = work_of(target, samplewise, target.shape[0], length * choices.cost());
  return counts_of<int64_t>({2}, samplewise, work, [&](int64_t first, int64_t last, int64_t* table) {
    int64_t left = length;
    bool counted = false, wrong = false;
    choices.each_block(first * length, last * length, [&](int64_t, int64_t count, auto* truths, auto* predictions) {
      for (int64_t index = 0; index < count; ++index) {
        counted |= truths[index] >= 0;
        wrong |= (truths[index] >= 0) & (truths[index] != predictions[index]);
        if (--left) continue;
        table[wrong] += counted;
        left = length, counted = wrong = false;
      }
    });
  });
}

const Export<count_pairs> exported_count_pairs("count_pairs");
const Export<match_classes> exported_match_classes("match_classes");

}  // namespace
