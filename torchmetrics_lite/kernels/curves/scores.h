// A batch of scores with its labels and weights, folded and screened block by block: the loop of `Folded`, in
// classification/stores.py.
#pragma once

#include <cmath>
#include <memory>
#include <optional>

#include "counting/tables.h"
#include "native/binding.h"
#include "native/vectors.h"

constexpr int32_t kLeftOut = -1;

// Memory that is not initialised.
template <class T>
std::unique_ptr<T[]> buffer_of(int64_t size) {
  return std::unique_ptr<T[]>(new T[static_cast<size_t>(size)]);
}

// How many rows of so many columns to take at once: few enough for the cache, and if possible enough for the lanes.
inline int64_t samples_in_block(int64_t columns) {
  return std::max(kCountedBlock / columns, std::clamp<int64_t>((1 << 17) / columns, 1, kLanes));
}

// Consecutive rows. A multiclass task has a label and a weight for each row, and the others for each score.
template <class T>
struct Block {
  int64_t start, rows;
  const T* scores;        // only those that are left out may be NaN
  const int32_t* labels;  // in range, or kLeftOut
  const double* weights;  // or null
};

class Scores {
 public:
  // `task` is `(num_classes, num_labels, ignore_index, from_logits)`.
  Scores(const View& given, const View& true_labels, const std::optional<View>& weights, PyObject* task)
      : preds(given), target(true_labels), weight(weights) {
    require(PyTuple_Check(task) && PyTuple_Size(task) == 4);
    auto classes = argument<std::optional<int64_t>>(PyTuple_GetItem(task, 0));
    auto labels = argument<std::optional<int64_t>>(PyTuple_GetItem(task, 1));
    ignored = argument<std::optional<int64_t>>(PyTuple_GetItem(task, 2));
    from_logits = argument<std::optional<bool>>(PyTuple_GetItem(task, 3));
    multiclass = classes.has_value(), multilabel = labels.has_value(), columns = classes.value_or(labels.value_or(1));
    require(preds.floating() && preds.size > 0 && target.ndim > 0 && !(multiclass && multilabel));
    require(!(multiclass || multilabel) || (preds.ndim > 1 && preds.shape[1] == columns));
    require(columns >= (multiclass ? 2 : 1) && columns < (1 << 30));
    require(multiclass ? preds.select(1, 0).same_shape(target) : preds.same_shape(target));
    if (weight) weight = weight->spread(target);
    if (multiclass || multilabel) preds = preds.moved(1, preds.ndim - 1);
    if (multilabel) target = target.moved(1, target.ndim - 1);
    if (multilabel && weight) weight = weight->moved(1, weight->ndim - 1);
    rows = preds.size / columns, labels_in_row = multiclass ? 1 : columns;
    // As `margin_of` gives it.
    margin = preds.type == Type::BFloat16 ? 0x1p-7 : preds.type == Type::Float16 ? 0x1p-10 : 1e-4;
  }

  bool multiclass, multilabel;
  int64_t rows, columns, labels_in_row;
  std::optional<bool> from_logits;

  bool weighted() const { return weight.has_value(); }
  // Whether a score that counts, of those so far, is no probability.
  bool outside() const { return beyond.load(std::memory_order_relaxed); }
  bool surely_logits() const { return !from_logits && outside(); }

  // Calls `take(block)` for the rows from `start` to `stop`. It declines every fault.
  template <class T, class Take>
  void each_block(int64_t start, int64_t stop, Take&& take) {
    int64_t step = std::min(samples_in_block(columns), stop - start), most = step * labels_in_row;
    auto score_buffer = buffer_of<T>(step * columns);
    auto given_buffer = buffer_of<int64_t>(most);
    auto weight_buffer = buffer_of<double>(weight ? most : 0);
    auto labels = buffer_of<int32_t>(most);
    for (int64_t at = start; at < stop; at += step) {
      int64_t taken = std::min(step, stop - at), first = at * labels_in_row, count = taken * labels_in_row;
      const double* weights = weights_of(weight, first, count, weight_buffer.get());
      bool all_count = screen_labels(target.read(first, count, given_buffer.get()), count, labels.get()) && !weights;
      for (int64_t index = 0; weights && index < count; ++index)
        labels[index] = weights[index] != 0 ? labels[index] : kLeftOut;
      Block<T> block{at, taken, preds.read(at * columns, taken * columns, score_buffer.get()), labels.get(), weights};
      screen_scores(block, all_count);
      take(block);
    }
  }

  // Adds the part "logits".
  Object parts(Dict& made) const {
    static const Name logits("logits");
    return surely_logits() ? made.set(logits, integer(1)) : made;
  }

 private:
  View preds, target;
  std::optional<View> weight;
  std::optional<int64_t> ignored;
  double margin;
  std::atomic<bool> beyond{false};

  // Returns whether none is ignored.
  bool screen_labels(const int64_t* given, int64_t count, int32_t* out) const {
    int64_t limit = multiclass ? columns : 2, unwanted = ignored.value_or(0), skips = ignored ? -1 : 0;
    int64_t found = vectorised([=]() LOOP {
      int64_t bad = 0, any_skipped = 0;
      for (int64_t index = 0; index < count; ++index) {
        int64_t label = given[index], skipped = -int64_t{label == unwanted} & skips;
        bad |= (-int64_t{label < 0} | -int64_t{label >= limit}) & ~skipped;
        any_skipped |= skipped;
        out[index] = static_cast<int32_t>(label | skipped);
      }
      return (bad & 2) | (any_skipped & 1);
    });
    require(found < 2);
    return !found;
  }

  template <class T>
  void screen_scores(const Block<T>& block, bool all_count) {
    // The outermost scores of this type that are within the margin.
    T low = static_cast<T>(-margin), high = static_cast<T>(1 + margin);
    if (low < -margin) low = std::nextafter(low, T{0});
    if (high > 1 + margin) high = std::nextafter(high, T{0});
    auto flags_of = [=](T score) LOOP { return 2 * (score != score) | (score < low) | (score > high); };
    int64_t width = columns, count = block.rows * columns;
    int32_t found = vectorised([=, by_rows = multiclass]() LOOP {
      int32_t flags = 0;
      if (all_count) {
        for (int64_t index = 0; index < count; ++index) flags |= flags_of(block.scores[index]);
      } else if (!by_rows) {
        for (int64_t index = 0; index < count; ++index)
          flags |= flags_of(block.scores[index]) & -int32_t{block.labels[index] != kLeftOut};
      } else {
        for (int64_t row = 0; row < block.rows; ++row) {
          int32_t own = 0;
          for (int64_t column = 0; column < width; ++column) own |= flags_of(block.scores[row * width + column]);
          flags |= own & -int32_t{block.labels[row] != kLeftOut};
        }
      }
      return flags;
    });
    require(found < 2);
    if (found) beyond.store(true, std::memory_order_relaxed);
  }
};
