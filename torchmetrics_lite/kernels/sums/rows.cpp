// The loop of rows.py and divergences.py: a value for each pair of rows, from up to three sums over them.
//
// A row that is bad, or whose sums may have lost digits to overflow or underflow, gets a value that is not finite. Then
// the loop declines, unless the row has the weight 0.

#include <cmath>

#include "blocks.h"
#include "native/binding.h"
#include "native/elementary.h"
#include "native/threads.h"

namespace {

// As `LOOP_QUANTITIES` numbers them.
enum Quantity { CosineSimilarity, CosineDistance, Manhattan, Euclidean, Divergence, DivergenceOfLogs, kQuantities };

using Terms = double[3][kBlock];
using RowSums = double[3][kBlockRows];

// In this range a sum has lost nothing, and neither does the product or the ratio of two.
IN_LOOP bool are_ordinary(double sum, double other) {
  return (sum > 1e-140) & (other > 1e-140) & (sum + other < 1e140);
}

// Returns how many kinds of term there are.
template <class T>
IN_LOOP int take_terms(Quantity quantity, const T* first, const T* second, int64_t count, Terms& terms) {
  if (quantity == CosineSimilarity || quantity == CosineDistance) {
    for (int64_t at = 0; at < count; ++at) {
      double ours = first[at], theirs = second[at];
      terms[0][at] = ours * theirs, terms[1][at] = ours * ours, terms[2][at] = theirs * theirs;
    }
  } else if (quantity == Manhattan) {
    for (int64_t at = 0; at < count; ++at) terms[0][at] = std::fabs(double{first[at]} - second[at]);
    return 1;
  } else if (quantity == Euclidean) {
    for (int64_t at = 0; at < count; ++at) {
      double gap = double{first[at]} - second[at];
      terms[0][at] = gap * gap, terms[1][at] = std::fabs(gap);
    }
    return std::is_same_v<T, float> ? 1 : 2;  // the second tells equal rows from squares that underflow
  } else if (quantity == Divergence) {
    for (int64_t at = 0; at < count; ++at) {
      double p = first[at], q = second[at], term = p * elementary::log_ratio(p, q);
      term = p == 0 ? 0 : term;
      terms[0][at] = q >= 0 ? term : kNaN, terms[1][at] = p, terms[2][at] = q;
    }
  } else {
    using elementary::exp, elementary::kMostExponent;
    for (int64_t at = 0; at < count; ++at) terms[1][at] = exp(at_most(first[at], kMostExponent));
    for (int64_t at = 0; at < count; ++at) terms[2][at] = exp(at_most(second[at], kMostExponent));
    for (int64_t at = 0; at < count; ++at) {
      double p = first[at], gap = p - second[at], term = terms[1][at] * (p < -kMostExponent ? 0 : gap);
      terms[0][at] = gap > 1e100 ? kNaN : term;  // with such a gap, even the least of amounts would matter
    }
  }
  return 3;
}

// The sums of a cosine are so cheap that, for a long row such as an embedding, to store the terms would double the
// time.
template <class T>
IN_LOOP void add_products(const T* first, const T* second, int64_t width, RowSums& sums, int64_t row) {
  double lanes[3][kLanes] = {};
  auto add = [&](int64_t at, int lane) LOOP {
    double ours = first[at + lane], theirs = second[at + lane];
    lanes[0][lane] += ours * theirs, lanes[1][lane] += ours * ours, lanes[2][lane] += theirs * theirs;
  };
  int64_t at = 0;
  for (; at + kLanes <= width; at += kLanes) {
    KEEP_LOOP for (int lane = 0; lane < kLanes; ++lane) add(at, lane);
  }
  for (int lane = 0; lane < width - at; ++lane) add(at, lane);
  for (int kind = 0; kind < 3; ++kind) sums[kind][row] += folded(lanes[kind]);
}

// Leaves each row's value in place of its first sum. The squares of `narrow` values neither overflow nor underflow.
template <bool narrow>
IN_LOOP void take_values(Quantity quantity, int64_t rows, RowSums& sums) {
  if (quantity == CosineSimilarity || quantity == CosineDistance) {
    double start = quantity == CosineDistance ? 1 : 0, sign = quantity == CosineDistance ? -1 : 1;
    for (int64_t row = 0; row < rows; ++row) {
      double squares = sums[1][row] * sums[2][row];
      double cosine = at_most(at_least(sums[0][row] / std::sqrt(squares == 0 ? 1 : squares), -1), 1);
      bool trusted = narrow ? squares < kInfinity : are_ordinary(sums[1][row], sums[2][row]);
      sums[0][row] = trusted ? start + sign * cosine : kNaN;
    }
  } else if (quantity == Euclidean) {
    for (int64_t row = 0; row < rows; ++row) {
      double length = std::sqrt(sums[0][row]);
      bool trusted = narrow | are_ordinary(sums[0][row], 1) | (sums[1][row] == 0);
      sums[0][row] = trusted ? length : kNaN;
    }
  } else if (quantity != Manhattan) {
    // This is the sum of the terms as it would be if the amounts of each side had a sum of 1.
    for (int64_t row = 0; row < rows; ++row) {
      double ours = sums[1][row], theirs = sums[2][row],
             value = sums[0][row] / ours + elementary::log_ratio(theirs, ours);
      bool trusted = are_ordinary(ours, theirs) & (value > -kInfinity);
      sums[0][row] = trusted ? at_least(value, 0) : kNaN;
    }
  }
}

struct Batch {
  const View &preds, &target;
  std::optional<View> weight;
  Quantity quantity;
  int64_t width;
  double* stored;  // room for each row's value, if those are kept
};

template <class T>
WeightedSum sum_rows(const Batch& batch, int64_t start, int64_t stop) {
  return widely_vectorised([&]() LOOP {
    alignas(64) T buffers[2][kBlock];
    alignas(64) Terms terms;
    alignas(64) RowSums sums;
    WeightedSum result;
    for (int64_t row = start, rows; row < stop; row += rows) {
      rows = std::min(rows_in_block(batch.width), stop - row);
      for (double* kind : sums) std::fill_n(kind, rows, 0.0);
      for (int64_t column = 0; column < batch.width; column += kBlock) {
        int64_t width = std::min(kBlock, batch.width - column), at = row * batch.width + column, count = rows * width;
        const T *first = batch.preds.read(at, count, buffers[0]), *second = batch.target.read(at, count, buffers[1]);
        if (batch.quantity <= CosineDistance && width >= 4 * kLanes) {
          for (int64_t own = 0; own < rows; ++own)
            add_products(first + own * width, second + own * width, width, sums, own);
          continue;
        }
        int kinds = take_terms(batch.quantity, first, second, count, terms);
        for (int kind = 0; kind < kinds; ++kind) add_rows(terms[kind], rows, width, sums[kind]);
      }
      take_values<std::is_same_v<T, float>>(batch.quantity, rows, sums);
      double* values = sums[0];
      if (batch.stored) std::copy_n(values, rows, batch.stored + row);
      const double* weights = batch.weight ? batch.weight->read(row, rows, sums[1]) : nullptr;
      for (int64_t at = 0; weights && at < rows; ++at) {
        require(weights[at] >= 0);
        values[at] = weights[at] > 0 ? weights[at] * values[at] : 0;
      }
      result.add({total_of(values, rows), weights ? total_of(weights, rows) : static_cast<double>(rows)});
    }
    return result;
  });
}

Object compare_rows(const View& preds, const View& target, const std::optional<View>& weight, int64_t quantity,
                    bool stored) {
  require(preds.same_shape(target) && preds.ndim > 0 && preds.size > 0 && !(stored && weight));
  require(0 <= quantity && quantity < kQuantities);
  int64_t width = preds.shape[preds.ndim - 1], rows = preds.size / width;
  std::optional<Made<double>> values;
  if (stored) values = make_tensor<double>({rows});
  Batch batch{preds, target, {}, static_cast<Quantity>(quantity), width, stored ? values->data : nullptr};
  if (weight) batch.weight = weight->spread(preds.select(preds.ndim - 1, 0));

  auto sum = needs_double(preds) || needs_double(target) ? sum_rows<double> : sum_rows<float>;
  int64_t piece = pieces_of(quantity < Divergence ? 1 << 17 : 1 << 16, width);
  auto sums =
      sum_in_pieces<WeightedSum>(rows, piece, [&](int64_t start, int64_t stop) { return sum(batch, start, stop); });
  require(std::isfinite(sums.total) && std::isfinite(sums.weight) && sums.weight > 0);

  static const Name values_name("values");
  if (stored) return Dict().set(values_name, list_of(values->object));
  return sums.parts();
}

const Export<compare_rows> exported("compare_rows");

}  // namespace
