// Each element's true and predicted class: the loop of `choose` and `predict` in pairs.py.
#pragma once

#include <cmath>
#include <optional>

#include "counting/tables.h"
#include "native/vectors.h"

// The best class of each of some short rows, the lowest of equals. False if a score is NaN.
// The vectors run along the rows, since within one they would be mostly empty.
template <class T>
IN_LOOP bool best_of_short(const T* scores, int64_t rows, int64_t classes, int64_t* out) {
  using Index = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
  Index nan = 0;
  for (int64_t index = 0; index < rows * classes; ++index) nan |= -Index{scores[index] != scores[index]};
  for (int64_t first = 0; first < rows; first += kLanes) {
    const T* starts[kLanes];
    T tops[kLanes], column[kLanes];
    Index best[kLanes] = {};
    for (int lane = 0; lane < kLanes; ++lane) {
      starts[lane] = scores + std::min(first + lane, rows - 1) * classes;
      tops[lane] = *starts[lane];
    }
    for (Index label = 1; label < classes; ++label) {
      for (int lane = 0; lane < kLanes; ++lane) column[lane] = starts[lane][label];
      KEEP_LOOP for (int lane = 0; lane < kLanes; ++lane) {
        Index better = -Index{column[lane] > tops[lane]};
        best[lane] = (label & better) | (best[lane] & ~better);
        tops[lane] = column[lane] > tops[lane] ? column[lane] : tops[lane];
      }
    }
    for (int lane = 0; lane < kLanes && first + lane < rows; ++lane) out[first + lane] = best[lane];
  }
  return !nan;
}

constexpr int64_t kShortRow = 3 * kLanes;

// The best class of a row that is not short; -1 if a score is NaN.
template <class T>
IN_LOOP int64_t best_of(const T* row, int64_t classes) {
  using Flag = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
  T top = row[0];
  Flag nan = 0;
  int64_t best = 0, whole = classes / kLanes * kLanes;
  // First the greatest score, in lanes of which the last may overlap those before. Then its first place.
  T tops[kLanes];
  Flag nans[kLanes];
  for (int lane = 0; lane < kLanes; ++lane) {
    tops[lane] = row[classes - kLanes + lane];
    nans[lane] = tops[lane] != tops[lane];
  }
  for (int64_t start = 0; start < whole; start += kLanes) {
    KEEP_LOOP for (int lane = 0; lane < kLanes; ++lane) {
      T score = row[start + lane];
      tops[lane] = score > tops[lane] ? score : tops[lane];
      nans[lane] |= -Flag{score != score};
    }
  }
  for (int lane = 0; lane < kLanes; ++lane) top = tops[lane] > top ? tops[lane] : top, nan |= nans[lane];
  if (nan) return -1;
  for (; best + 4 * kLanes <= classes; best += 4 * kLanes) {
    Flag found = 0;
    for (int lane = 0; lane < 4 * kLanes; ++lane) found |= -Flag{row[best + lane] == top};
    if (found) break;
  }
  while (best < classes - 1 && row[best] != top) ++best;
  return best;
}

// How many classes come before the `own` one, of which equals that are lower do.
template <class T>
IN_LOOP int64_t ahead_of(const T* row, int64_t classes, int64_t own) {
  T score = row[own];
  uint32_t ahead = 0;
  for (int64_t place = 0; place < own; ++place) ahead += row[place] >= score;
  for (int64_t place = own; place < classes; ++place) ahead += row[place] > score;
  return ahead;
}

class Choices {
 public:
  // `preds` holds scores `[N, classes, ...]`, or labels like the target.
  Choices(const View& given, const View& true_labels, int64_t count, std::optional<int64_t> ignore_index,
          int64_t best_k)
      : preds(given), target(true_labels), classes(count), top_k(best_k), ignored(ignore_index) {
    require(target.ndim > 0 && target.size > 0 && classes > 0);
    if (!scored()) {
      require(preds.same_shape(target) && top_k == 1);
      return;
    }
    require(preds.floating() && preds.shape[1] == classes && classes < (1 << 30) &&
            preds.select(1, 0).same_shape(target));
  }

  bool scored() const { return preds.ndim == target.ndim + 1; }
  int64_t cost() const { return scored() ? classes + 2 : 3; }

  // Calls `take(start, count, truths, predictions)` for each block. An ignored element has the true class -1.
  template <class Take>
  void each_block(int64_t start, int64_t stop, Take&& take) const {
    int64_t truth_buffer[kCountedBlock], predicted_buffer[kCountedBlock];
    int64_t block = scored() ? kCountedBlock : 256;  // labels wait for memory, so the next are loaded while we count
    for (int64_t at = start; at < stop; at += block) {
      int64_t count = std::min(block, stop - at);
      labels(target, at, count, ignored, truth_buffer);
      if (!scored()) {
        labels(preds, at, count, std::nullopt, predicted_buffer);
        preds.prefetch(at + block), target.prefetch(at + block);
      } else if (preds.type == Type::Float64) {
        choose<double>(at, count, truth_buffer, predicted_buffer);
      } else {
        choose<float>(at, count, truth_buffer, predicted_buffer);
      }
      take(at, count, truth_buffer, predicted_buffer);
    }
  }

 private:
  View preds, target;
  int64_t classes, top_k;
  std::optional<int64_t> ignored;

  // Each label is read once, and is checked in the copy that is then used.
  void labels(const View& view, int64_t start, int64_t count, std::optional<int64_t> skip, int64_t* out) const {
    const int64_t* given = view.read(start, count, out);
    int64_t limit = classes, unwanted = skip.value_or(0), skips = skip ? -1 : 0;
    require(vectorised([=]() LOOP {
      int64_t bad = 0;
      for (int64_t index = 0; index < count; ++index) {
        int64_t label = given[index], skipped = -int64_t{label == unwanted} & skips;
        bad |= (-int64_t{label < 0} | -int64_t{label >= limit}) & ~skipped;
        out[index] = label | skipped;
      }
      return !bad;
    }));
  }

  template <class T>
  void choose(int64_t start, int64_t count, const int64_t* truths, int64_t* out) const {
    bool by_rows = preds.ndim == 2 || preds.stride[1] == 1 || top_k > 1 || target.size < 2 * kLanes;
    by_rows ? along_rows<T>(start, count, truths, out) : across_planes<T>(start, count, out);
  }

  template <class T>
  void along_rows(int64_t start, int64_t count, const int64_t* truths, int64_t* out) const {
    View rows = preds.moved(1, preds.ndim - 1);
    int64_t width = classes, wanted = top_k, together = std::max<int64_t>(kCountedBlock / classes, 1);
    T buffer[kCountedBlock];
    std::vector<T> long_row(width > kCountedBlock && !(rows.contiguous && rows.type == type_of<T>()) ? width : 0);
    for (int64_t first = 0; first < count; first += together) {
      int64_t taken = std::min(together, count - first);
      const T* scores = rows.read((start + first) * width, taken * width, long_row.empty() ? buffer : long_row.data());
      require(vectorised([=]() LOOP {
        int64_t* best = out + first;
        bool good = width >= kShortRow || best_of_short(scores, taken, width, best);
        for (int64_t row = 0; (width >= kShortRow || wanted > 1) && row < taken; ++row) {
          int64_t truth = truths[first + row];
          const T* own = scores + row * width;
          if (truth < 0) {
            best[row] = 0;
            continue;
          }
          if (width >= kShortRow) good &= (best[row] = best_of(own, width)) >= 0;
          if (wanted > 1 && best[row] != truth && ahead_of(own, width, truth) < wanted) best[row] = truth;
        }
        return good;
      }));
    }
  }

  // The vectors run along the elements, one class after another.
  template <class T>
  void across_planes(int64_t start, int64_t count, int64_t* out) const {
    using Index = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
    T buffer[kCountedBlock], tops[kCountedBlock];
    Index best[kCountedBlock];
    std::fill_n(tops, count, -INFINITY);
    std::fill_n(best, count, 0);
    for (Index label = 0; label < classes; ++label) {
      const T* scores = preds.select(1, label).read(start, count, buffer);
      require(vectorised([&tops, &best, scores, count, label]() LOOP {
        Index nan = 0;
        for (int64_t index = 0; index < count; ++index) {
          T score = scores[index], top = tops[index];
          Index better = -Index{score > top};
          nan |= -Index{score != score};
          best[index] = (label & better) | (best[index] & ~better);
          tops[index] = score > top ? score : top;
        }
        return !nan;
      }));
    }
    std::copy_n(best, count, out);
  }
};
