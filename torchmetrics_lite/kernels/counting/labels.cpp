// The loops of labels.py and of `labels_by_sample`, and that of a multilabel task's exact matches.

#include <cmath>

#include "counting/tables.h"
#include "native/binding.h"
#include "native/vectors.h"

namespace {

constexpr int32_t kIgnored = 8;  // in place of a cell of `[true, predicted as a probability, predicted as a logit]`

// Gives each element its cell, and notes whether a score that counts shows them all to be logits.
class Decisions {
 public:
  // `decision` is a Decision: the number of labels, the threshold, `ignore_index`, `from_logits` and the logit.
  Decisions(const View& given, const View& true_labels, PyObject* decision) : preds(given), target(true_labels) {
    require(PyTuple_Check(decision) && PyTuple_Size(decision) == 5);
    auto stated = argument<std::optional<int64_t>>(PyTuple_GetItem(decision, 0));
    threshold = argument<double>(PyTuple_GetItem(decision, 1));
    ignored = argument<std::optional<int64_t>>(PyTuple_GetItem(decision, 2));
    looks_for_logits = PyTuple_GetItem(decision, 3) == Py_None;
    logit = argument<double>(PyTuple_GetItem(decision, 4));
    require(preds.same_shape(target) && target.ndim > 0 && target.size > 0);
    require(!stated || (target.ndim > 1 && target.shape[1] == *stated));
    labels = stated.value_or(1), multilabel = stated.has_value();
    // As `margin_of` gives it.
    margin = preds.type == Type::BFloat16 ? 0x1p-7 : preds.type == Type::Float16 ? 0x1p-10 : 1e-4;
  }

  View preds, target;
  int64_t labels;
  bool multilabel;

  // Calls `take(start, count, cells, weights or null)` for each block.
  template <class Take>
  void each_block(int64_t start, int64_t stop, const std::optional<View>& weight, Take&& take) {
    int32_t cells[kCountedBlock];
    double buffer[kCountedBlock];
    for (int64_t at = start; at < stop; at += kCountedBlock) {
      int64_t count = std::min(kCountedBlock, stop - at);
      add_labels(target, at, count, ignored, 4, false, cells);
      const double* weights = weights_of(weight, at, count, buffer);
      for (int64_t index = 0; weights && index < count; ++index)
        cells[index] = weights[index] ? cells[index] : kIgnored;
      if (!preds.floating()) {
        add_labels(preds, at, count, std::nullopt, 3, true, cells);
      } else if (preds.type == Type::Float64) {
        add_scores<double>(at, count, cells);
      } else {
        add_scores<float>(at, count, cells);
      }
      take(at, count, cells, weights);
    }
  }

  Object parts(const Object& counts) const {
    static const Name counts_name("counts"), logits_name("logits");
    Dict made;
    made.set(counts_name, counts);
    if (looks_for_logits && beyond) made.set(logits_name, integer(1));
    return std::move(made);
  }

 private:
  double threshold, logit, margin;
  std::optional<int64_t> ignored;
  bool looks_for_logits;
  std::atomic<bool> beyond{false};

  static void add_labels(const View& view, int64_t start, int64_t count, std::optional<int64_t> skip, int32_t step,
                         bool to_earlier, int32_t* cells) {
    int64_t buffer[kCountedBlock], unwanted = skip.value_or(0), skips = skip ? -1 : 0;
    const int64_t* given = view.read(start, count, buffer);
    if (!to_earlier) std::fill_n(cells, count, 0);
    require(vectorised([=]() LOOP {
      int64_t bad = 0;
      for (int64_t index = 0; index < count; ++index) {
        int64_t label = given[index], skipped = -int64_t{label == unwanted} & skips;
        bad |= label & ~int64_t{1} & ~skipped;
        cells[index] |= static_cast<int32_t>((-(label & 1) & step) | (skipped & kIgnored));
      }
      return !bad;
    }));
  }

  template <class T>
  void add_scores(int64_t start, int64_t count, int32_t* cells) {
    T buffer[kCountedBlock], cut = static_cast<T>(threshold), logit_cut = static_cast<T>(logit);
    // The outermost scores of this type that are within the margin.
    T low = static_cast<T>(-margin), high = static_cast<T>(1 + margin);
    if (low < -margin) low = std::nextafter(low, T{0});
    if (high > 1 + margin) high = std::nextafter(high, T{0});
    const T* scores = preds.read(start, count, buffer);
    int32_t found = vectorised([=]() LOOP {
      int32_t flags = 0;
      for (int64_t index = 0; index < count; ++index) {
        T score = scores[index];
        int32_t cell = cells[index];
        flags |= (2 * (score != score) | (score < low) | (score > high)) & -int32_t{cell < kIgnored};
        cells[index] = cell | 2 * (score > cut) | (score > logit_cut);
      }
      return flags;
    });
    require(found < 2);
    if (found) beyond.store(true, std::memory_order_relaxed);
  }
};

// Adds up to 255 cells to their table of 8. Each has a byte of one word, since additions to memory wait for each other.
void count_run(const int32_t* cells, int64_t count, int64_t* table) {
  uint64_t bytes = vectorised([=]() LOOP {
    uint64_t sum = 0;
    for (int64_t index = 0; index < count; ++index) {
      auto cell = static_cast<uint64_t>(cells[index]);
      sum += (1 - (cell >> 3)) << (8 * (cell & 7));
    }
    return sum;
  });
  for (int cell = 0; cell < 8; ++cell) table[cell] += static_cast<int64_t>(bytes >> (8 * cell) & 255);
}

// The parts "counts" and "logits".
Object count_labels(const View& preds, const View& target, std::optional<View> weight, PyObject* decision,
                    bool samplewise) {
  Decisions decisions(preds, target, decision);
  require(target.ndim > (samplewise ? 1 + decisions.multilabel : 0));
  if (weight) weight = weight->spread(target);
  int64_t labels = decisions.labels, run = decisions.multilabel ? target.size / target.shape[0] / labels : target.size;
  auto count_into = [&](int64_t start, int64_t stop, auto* table) {
    int64_t label = start / run % labels, left = run - start % run;
    decisions.each_block(start, stop, weight, [&](int64_t, int64_t count, const int32_t* cells, const double* weights) {
      for (int64_t index = 0; index < count;) {
        int64_t end = index + std::min(left, count - index);
        left -= end - index;
        auto* own = table + 8 * label;
        if constexpr (std::is_same_v<decltype(own), int64_t*>) {
          for (int64_t taken; (taken = std::min<int64_t>(end - index, 255)) >= kLanes; index += taken)
            count_run(cells + index, taken, own);
        }
        for (; index < end; ++index) {
          if constexpr (std::is_same_v<decltype(own), double*>) {
            own[cells[index] & 7] += cells[index] < kIgnored ? weights[index] : 0;
          } else {
            own[cells[index] & 7] += cells[index] < kIgnored;
          }
        }
        if (!left) left = run, label = label + 1 == labels ? 0 : label + 1;
      }
    });
  };
  Work work = work_of(target, samplewise, target.size, 3);
  Shape shape{labels, 2, 2, 2};
  return decisions.parts(weight ? counts_of<double>(shape, samplewise, work, count_into)
                                : counts_of<int64_t>(shape, samplewise, work, count_into));
}

// The parts "counts", of the sets of labels that are `[wrong as probabilities, wrong as logits]`, and "logits".
Object match_labels(const View& preds, const View& target, PyObject* decision, bool samplewise) {
  Decisions decisions(preds, target, decision);
  require(decisions.multilabel && target.ndim > 1 + samplewise);
  decisions.preds = preds.moved(1, preds.ndim - 1), decisions.target = target.moved(1, target.ndim - 1);
  int64_t labels = decisions.labels;
  Work work = work_of(target, samplewise, target.size / labels, 3 * labels);
  return decisions.parts(counts_of<int64_t>({2, 2}, samplewise, work, [&](int64_t first, int64_t last, int64_t* table) {
    int64_t left = labels;
    int32_t counted = 0, wrong = 0;
    decisions.each_block(first * labels, last * labels, std::nullopt, [&](int64_t, int64_t count, auto* cells, auto*) {
      for (int64_t index = 0; index < count; ++index) {
        int32_t cell = cells[index], counts = cell < kIgnored;
        counted |= counts, wrong |= (cell ^ -(cell >> 2 & 1)) & 3 & -counts;
        if (--left) continue;
        table[wrong] += counted;
        left = labels, counted = wrong = 0;
      }
    });
  }));
}

const Export<count_labels> exported_count_labels("count_labels");
const Export<match_labels> exported_match_labels("match_labels");

}  // namespace
