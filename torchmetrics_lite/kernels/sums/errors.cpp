// The loop of errors.py and details.py.
//
// Consecutive elements are added to as many lanes, each of which belongs to one column, and the lanes are folded at the
// end. So vectors run across the columns, however few or many there are. Nothing is screened on the way: a bad value
// makes a sum that is not finite, and then the loop declines.

#include <cmath>

#include "blocks.h"
#include "native/binding.h"
#include "native/elementary.h"
#include "native/part.h"
#include "native/threads.h"

namespace {

// As `LOOP_DETAILS` numbers them.
enum Detail { kMoments, kExtremes, kPairs, kRelative, kSymmetric, kScale, kLogCosh, kSquaredLog, kPowers };

// What a lane holds. A shift is a value less its column's centre.
enum Total {
  Samples,
  Weight,
  Absolute,
  Squared,
  PredShifts,
  TargetShifts,
  PredSquares,
  TargetSquares,
  Products,
  Least,
  Greatest,
  Relative,
  Zeros,
  Symmetric,
  Scale,
  LogCosh,
  SquaredLog,
  Powers,
  kTotals
};

constexpr int64_t kRun = 256;  // the most lanes
constexpr double kLeastTarget = 0x1p-52;

using Lanes = double[kTotals][kRun];

double blank(int total) { return total == Least ? kInfinity : total == Greatest ? -kInfinity : 0; }

IN_LOOP void merge(int total, double* into, const double* from, int64_t count) {
  if (total == Least) {
    for (int64_t at = 0; at < count; ++at) into[at] = at_most(into[at], from[at]);
  } else if (total == Greatest) {
    for (int64_t at = 0; at < count; ++at) into[at] = at_least(into[at], from[at]);
  } else {
    for (int64_t at = 0; at < count; ++at) into[at] += from[at];
  }
}

struct NoWeights {
  IN_LOOP double operator[](int64_t) const { return 1; }
};

struct Batch {
  View preds, target;
  std::optional<View> weight;
  int64_t rows, columns, details;
  double power;
  std::vector<double> centres;  // [2, columns], if there are moments

  bool wants(Detail detail) const { return details >> detail & 1; }
  bool centred() const { return wants(kMoments) || wants(kPairs); }

  bool keeps(int total) const {
    if (total <= Squared) return total >= Absolute || weight;
    if (total <= Products) return total == TargetShifts || total == TargetSquares ? centred() : wants(kPairs);
    if (total <= Zeros) return wants(total <= Greatest ? kExtremes : kRelative);
    return wants(static_cast<Detail>(kSymmetric + (total - Symmetric)));
  }
};

// Adds each of `count` elements to its lane. Each term has a loop of its own, so that each is made into vectors.
template <class T, class Weights>
IN_LOOP void add_run(const Batch& batch, const T* preds, const T* target, Weights weights, int64_t count,
                     const double (&centres)[2][kRun], Lanes& lanes) {
  auto size_at = [&](int64_t at) LOOP { return std::fabs(double{preds[at]} - target[at]); };
  auto add = [&](Total total, auto term) LOOP {
    for (int64_t at = 0; at < count; ++at) lanes[total][at] += weights[at] * term(at);
  };
  for (int64_t at = 0; at < count; ++at) {
    double size = size_at(at), weighted = weights[at] * size;
    lanes[Absolute][at] += weighted, lanes[Squared][at] += weighted * size;
  }
  if (!batch.details) return;

  if (batch.wants(kPairs)) {
    for (int64_t at = 0; at < count; ++at) {
      double ours = preds[at] - centres[0][at], theirs = target[at] - centres[1][at], weight = weights[at];
      lanes[PredShifts][at] += weight * ours, lanes[PredSquares][at] += weight * ours * ours;
      lanes[TargetShifts][at] += weight * theirs, lanes[TargetSquares][at] += weight * theirs * theirs;
      lanes[Products][at] += weight * ours * theirs;
    }
  } else if (batch.wants(kMoments)) {
    for (int64_t at = 0; at < count; ++at) {
      double theirs = target[at] - centres[1][at], weighted = weights[at] * theirs;
      lanes[TargetShifts][at] += weighted, lanes[TargetSquares][at] += weighted * theirs;
    }
  }
  if (batch.wants(kExtremes)) {
    for (int64_t at = 0; at < count; ++at) {
      double value = target[at];
      lanes[Least][at] = at_most(lanes[Least][at], weights[at] > 0 ? value : kInfinity);
      lanes[Greatest][at] = at_least(lanes[Greatest][at], weights[at] > 0 ? value : -kInfinity);
    }
  }
  if (batch.wants(kRelative)) {
    for (int64_t at = 0; at < count; ++at) {
      double scale = std::fabs(double{target[at]}), weight = weights[at];
      lanes[Relative][at] += weight * (size_at(at) / at_least(scale, kLeastTarget));
      lanes[Zeros][at] += scale < kLeastTarget ? weight : 0;
    }
  }
  if (batch.wants(kSymmetric)) {
    add(Symmetric, [&](int64_t at) LOOP {
      double both = std::fabs(double{preds[at]}) + std::fabs(double{target[at]});
      return 2 * size_at(at) / (both == 0 ? 1 : both);
    });
  }
  if (batch.wants(kScale)) add(Scale, [&](int64_t at) LOOP { return std::fabs(double{target[at]}); });
  if (batch.wants(kSquaredLog)) {
    add(SquaredLog, [&](int64_t at) LOOP {
      double pred = preds[at], truth = target[at], gap = elementary::log_ratio(1 + pred, 1 + truth, pred - truth);
      return gap * gap;
    });
  }

  // A term with two series takes two loops. In one, the processor would mostly wait for its own results.
  alignas(64) double halfway[kRun];
  if (batch.wants(kLogCosh)) {  // it keeps its digits near 0, and beyond 20 it is a straight line
    for (int64_t at = 0; at < count; ++at) halfway[at] = elementary::expm1(at_most(size_at(at), 20));
    add(LogCosh, [&](int64_t at) LOOP {
      double below = 2 * halfway[at] + 2, gap = halfway[at] * halfway[at];
      return elementary::log_ratio(below + gap, below, gap) + at_least(size_at(at) - 20, 0);
    });
  }
  if (!batch.wants(kPowers)) return;
  double power = batch.power;
  if (power == 1 || power == 2 || power == 3 || power == 4) {
    add(Powers, [&](int64_t at) LOOP {
      double size = size_at(at);
      return size * (power > 1 ? size : 1) * (power > 2 ? size : 1) * (power > 3 ? size : 1);
    });
  } else {
    for (int64_t at = 0; at < count; ++at) {
      double size = size_at(at), logarithm = elementary::log(size);
      halfway[at] = size == 0 ? -kInfinity : power * logarithm;
    }
    add(Powers, [&](int64_t at) LOOP {
      double logarithm = halfway[at], value = elementary::exp(logarithm);
      value = logarithm < -elementary::kMostExponent ? 0 : value;
      return logarithm > elementary::kMostExponent ? kNaN : value;
    });
  }
}

// A rectangle of the rows and columns.
struct Piece {
  int64_t row, rows, column, columns;
};

// Each total that is kept has a row of all the columns.
class Totals {
 public:
  explicit Totals(const Batch& batch) {
    for (int total = 0; total < kTotals; ++total) {
      start[total] = size;
      if (batch.keeps(total)) kept[count++] = total, size += batch.columns;
    }
    values.resize(static_cast<size_t>(size));
  }
  double* operator[](int total) { return values.data() + start[total]; }
  Span<const int> names() const { return {kept, count}; }

 private:
  int kept[kTotals] = {}, count = 0;
  int64_t start[kTotals], size = 0;
  std::vector<double> values;
};

template <class T, bool weighted>
void sum_piece(const Batch& batch, Piece piece, Totals& totals) {
  // Short rows are read several at a time. More lanes than a quarter of the elements would not repay their folding.
  int64_t together = 1;
  while (piece.columns == batch.columns && 2 * together * piece.columns <= kRun && 8 * together <= piece.rows)
    together *= 2;
  widely_vectorised([&]() LOOP {
    alignas(64) Lanes lanes;
    alignas(64) double centres[2][kRun];
    alignas(64) T buffers[2][kRun];
    for (int total : totals.names()) std::fill_n(lanes[total], together * piece.columns, blank(total));
    for (int side = 0; side < 2 && batch.centred(); ++side) {
      const double* own = batch.centres.data() + side * batch.columns + piece.column;
      for (int64_t at = 0; at < together * piece.columns; ++at)
        centres[side][at] = at < piece.columns ? own[at] : centres[side][at - piece.columns];
    }

    for (int64_t row = 0; row < piece.rows; row += together) {
      int64_t start = (piece.row + row) * batch.columns + piece.column;
      int64_t count = std::min(together, piece.rows - row) * piece.columns;
      const T *preds = batch.preds.read(start, count, buffers[0]),
              *target = batch.target.read(start, count, buffers[1]);
      if constexpr (weighted) {
        double weight_buffer[kRun], counted[2][kRun];
        const double* weights = batch.weight->read(start, count, weight_buffer);
        for (int64_t at = 0; at < count; ++at) {  // what has the weight 0 is padding, and may be any value
          double weight = weights[at], pred = preds[at], truth = target[at];
          counted[0][at] = weight > 0 ? pred : 0, counted[1][at] = weight > 0 ? truth : 0;
          lanes[Samples][at] += weight > 0 ? 1.0 : 0.0, lanes[Weight][at] += weight < 0 ? kNaN : weight;
        }
        add_run(batch, counted[0], counted[1], weights, count, centres, lanes);
      } else {
        add_run(batch, preds, target, NoWeights{}, count, centres, lanes);
      }
    }

    for (int total : totals.names()) {
      for (int64_t half = together / 2; half; half /= 2)
        merge(total, lanes[total], lanes[total] + half * piece.columns, half * piece.columns);
      std::copy_n(lanes[total], piece.columns, totals[total] + piece.column);
    }
  });
}

Totals sum_batch(const Batch& batch) {
  auto sum = batch.weight                                              ? sum_piece<double, true>
             : needs_double(batch.preds) || needs_double(batch.target) ? sum_piece<double, false>
                                                                       : sum_piece<float, false>;
  int64_t elements = batch.details || batch.weight ? 1 << 16 : 1 << 18;  // of a piece
  int64_t width = std::min(batch.columns, kRun), height = elements / width;
  int64_t down = pieces_of(batch.rows, height), across = pieces_of(batch.columns, width);
  Totals totals(batch);
  std::vector<Totals> below(static_cast<size_t>(down - 1), totals);
  auto job = [&](int64_t index, int) {
    int64_t band = index / across, row = band * height, column = index % across * width;
    Piece piece{row, std::min(height, batch.rows - row), column, std::min(width, batch.columns - column)};
    sum(batch, piece, band ? below[static_cast<size_t>(band - 1)] : totals);
  };
  in_threads(down * across, threads_for(pieces_of(batch.target.size, elements)), job);
  for (int total : totals.names()) {
    for (Totals& band : below) merge(total, totals[total], band[total], batch.columns);
    for (int64_t column = 0; column < batch.columns; ++column) require(std::isfinite(totals[total][column]));
  }
  for (int64_t column = 0; batch.weight && column < batch.columns; ++column) require(totals[Weight][column] > 0);
  return totals;
}

// [2, columns]: each column's values in its first row of the greatest weight.
std::vector<double> anchors_of(const Batch& batch) {
  int64_t columns = batch.columns;
  std::vector<double> anchors(static_cast<size_t>(2 * columns));
  std::vector<double> greatest(batch.weight ? static_cast<size_t>(columns) : 0);
  auto take = [&](int64_t start, int64_t count, int64_t column) {
    for (int side = 0; side < 2; ++side) {
      double* into = anchors.data() + side * columns + column;
      std::memmove(into, (side ? batch.target : batch.preds).read(start, count, into), sizeof(double) * count);
    }
  };
  if (!batch.weight) take(0, columns, 0);
  for (int64_t start = 0, column = 0; batch.weight && start < batch.target.size; start += kRun) {
    double buffer[kRun];
    int64_t count = std::min(kRun, batch.target.size - start);
    const double* weights = batch.weight->read(start, count, buffer);
    for (int64_t at = 0; at < count; ++at, column = column + 1 < columns ? column + 1 : 0) {
      double& most = greatest[static_cast<size_t>(column)];
      if (weights[at] > most) most = weights[at], take(start + at, 1, column);
    }
  }
  return anchors;
}

double weight_of(const Batch& batch, Totals& totals, int64_t column) {
  return batch.weight ? totals[Weight][column] : static_cast<double>(batch.rows);
}

// Squares about a centre far from the mean would cancel. If there is such a one, this moves all to their means.
bool recentre(Batch& batch, Totals& totals) {
  bool cancels = false;
  for (int side = !batch.wants(kPairs); side < 2; ++side) {
    for (int64_t column = 0; column < batch.columns; ++column) {
      double shifts = totals[PredShifts + side][column];
      cancels |= shifts * (shifts / weight_of(batch, totals, column)) > 0.99 * totals[PredSquares + side][column];
    }
  }
  for (int side = !batch.wants(kPairs); cancels && side < 2; ++side) {
    double* centres = batch.centres.data() + side * batch.columns;
    for (int64_t column = 0; column < batch.columns; ++column)
      centres[column] += totals[PredShifts + side][column] / weight_of(batch, totals, column);
  }
  return cancels;
}

// As moments.py lays them out: those of the target, or of both `sides`.
Object moments_of(const Batch& batch, Totals& totals, const std::vector<double>& anchors, int sides) {
  int64_t columns = batch.columns, width = sides * columns;
  Made<double> moments = make_part<double>(sides == 1 ? Shape{4, columns} : Shape{5, 2, columns});
  for (int side = 2 - sides; side < 2; ++side) {
    for (int64_t column = 0; column < columns; ++column) {
      size_t own = static_cast<size_t>(side * columns + column);
      double* out = moments.data + (sides == 2 ? side * columns : 0) + column;
      double weight = weight_of(batch, totals, column), shifts = totals[PredShifts + side][column];
      out[0] = weight, out[width] = anchors[own];
      out[2 * width] = (batch.centres[own] - anchors[own]) + shifts / weight;
      out[3 * width] = at_least(totals[PredSquares + side][column] - shifts * (shifts / weight), 0);
      if (sides == 2)
        out[4 * width] =
            totals[Products][column] - totals[PredShifts][column] * (totals[TargetShifts][column] / weight);
    }
  }
  return moments.object;
}

// Where all elements are pooled their order is free, so channels-last images are read as they lie.
void follow_memory(Batch& batch) {
  for (int dim = 1; dim < batch.target.ndim; ++dim) {
    int place = dim;
    while (place && batch.preds.stride[place - 1] < batch.preds.stride[dim]) --place;
    batch.preds = batch.preds.moved(dim, place), batch.target = batch.target.moved(dim, place);
    if (batch.weight) batch.weight = batch.weight->moved(dim, place);
  }
}

// `columns` is how many the inputs must have behind their first dimension: -1 for any, or 0 to pool all elements.
Object sum_errors(const View& preds, const View& target, const std::optional<View>& weight, int64_t columns,
                  int64_t most_dimensions, int64_t details, double power) {
  require(preds.same_shape(target) && target.size > 0 && target.ndim <= most_dimensions && details >= 0);
  int64_t found = columns && target.ndim > 1 ? target.size / target.shape[0] : 1;
  require(columns <= 0 || columns == found);
  Batch batch{preds, target, {}, target.size / found, found, details, power, {}};
  if (weight) batch.weight = weight->spread(target);
  if (found == 1 && !preds.contiguous && !target.contiguous) follow_memory(batch);

  std::vector<double> anchors;
  if (batch.centred()) batch.centres = anchors = anchors_of(batch);
  Totals totals = sum_batch(batch);
  if (batch.centred() && recentre(batch, totals)) totals = sum_batch(batch);

  static const Name sums_name("sums"), target_name("target"), pairs_name("pairs");
  static const Name names[] = {Name("least"), Name("greatest"), Name("relative"),    Name("zeros"), Name("symmetric"),
                               Name("scale"), Name("log_cosh"), Name("squared_log"), Name("powers")};
  Dict parts;
  Made<double> sums = make_part<double>({4, found});
  std::fill_n(sums.data, 2 * found, static_cast<double>(batch.rows));
  parts.set(sums_name, sums.object);
  for (int total : totals.names()) {
    if (total <= Squared) std::copy_n(totals[total], found, sums.data + total * found);
    if (total < Least) continue;
    Made<double> part = make_part<double>({found});
    std::copy_n(totals[total], found, part.data);
    parts.set(names[total - Least], part.object);
  }
  if (batch.wants(kMoments)) parts.set(target_name, moments_of(batch, totals, anchors, 1));
  if (batch.wants(kPairs)) parts.set(pairs_name, moments_of(batch, totals, anchors, 2));
  return std::move(parts);
}

const Export<sum_errors> exported("sum_errors");

}  // namespace
