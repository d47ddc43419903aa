// The loops of binning.py, and of the statistics that bin their scores: `BinnedScores` and `Confidences`.

#include "counting/choices.h"
#include "curves/log_odds.h"
#include "curves/scores.h"

namespace {

// The definition is quicker for a table of more cells than this and than twice the scores, since it makes none.
constexpr int64_t kDenseCells = 1 << 18;

class Grid {
 public:
  // `grid` is the result of `Grid.for_loops`.
  explicit Grid(PyObject* grid) {
    require(PyTuple_Check(grid) && PyTuple_Size(grid) == 3);
    cuts[0] = View(PyTuple_GetItem(grid, 0)).span<const double>();
    cuts[1] = View(PyTuple_GetItem(grid, 1)).span<const double>();
    step = argument<double>(PyTuple_GetItem(grid, 2));
    size = cuts[0].size;
    require(0 < size && size < (1 << 28) && cuts[1].size == size);
  }

  int64_t size;

  // How many thresholds each score reaches, as `bin_of`. Whatever the values are, that is from 0 to `size`.
  template <class T>
  void bins_of(const T* scores, int64_t count, bool logits, int32_t* bins) const {
    const double* own = cuts[logits].data;
    auto reaches = [=](int64_t index, int64_t cut) { return scores[index] >= static_cast<T>(own[cut]); };
    if (step > 0) {
      vectorised([=, scale = 1 / step, first = cuts[0][0], last = static_cast<double>(size - 1)]() LOOP {
        auto nearest = [=](double probability) LOOP {
          double position = (probability - first) * scale + 0.5, raised = position > 0 ? position : 0;
          return static_cast<int32_t>(raised < last ? raised : last);
        };
        for (int64_t index = 0; logits && index < count; ++index) bins[index] = nearest(sigmoid(scores[index]));
        for (int64_t index = 0; !logits && index < count; ++index) bins[index] = nearest(scores[index]);
      });
    } else {  // all scores are bisected in step, so that none waits for the one before
      std::fill_n(bins, count, 0);
      for (int32_t left = static_cast<int32_t>(size); left > 1; left -= left / 2) {
        for (int64_t index = 0; index < count; ++index)
          bins[index] += left / 2 & -int32_t{reaches(index, bins[index] + left / 2)};
      }
    }
    for (int64_t index = 0; index < count; ++index) bins[index] += reaches(index, bins[index]);
  }

 private:
  Span<const double> cuts[2];  // as probabilities, and as logits
  double step;
};

// The parts, with tables of that `shape` for each reading. `count(block, logits, table)` adds a block to one of them.
// It is copied for each piece of the batch, so it may keep buffers.
template <class T, class Cell, class Count>
Object in_readings(Scores& batch, const Name& name, Shape shape, int64_t cells, const Count& count) {
  int64_t readings = batch.from_logits ? 1 : 2;
  require(readings * cells <= std::max(kDenseCells, 2 * batch.rows * batch.columns));
  shape.insert(shape.begin(), readings);
  Made<Cell> tables = make_part<Cell>(shape);
  tabulate<Cell>(tables, {1, batch.rows, 4 * batch.columns}, [&](int64_t start, int64_t stop, Cell* table) {
    Count own = count;
    batch.each_block<T>(start, stop, [&](const Block<T>& block) {
      if (!batch.from_logits.value_or(batch.outside())) own(block, false, table);
      if (batch.from_logits.value_or(true)) own(block, true, table + (readings - 1) * cells);
    });
  });
  if (batch.surely_logits()) std::fill_n(tables.data, cells, Cell{});  // some blocks were counted before that was known
  return batch.parts(Dict().set(name, tables.object));
}

// Adds to a histogram `[column, label, bin]`.
template <class T, class Cell>
struct Histogram {
  const Scores& batch;
  const Grid& grid;
  LogOdds log_odds{batch.columns};
  std::vector<int32_t> places{};

  void operator()(const Block<T>& block, bool logits, Cell* table) {
    int64_t rows = block.rows, columns = batch.columns, bins = grid.size + 1, labels_in_row = batch.labels_in_row;
    places.resize(static_cast<size_t>(rows * columns));
    bool multiclass = batch.multiclass, by_class = logits && multiclass;
    if (by_class) {
      grid.bins_of(log_odds.of(block.scores, rows), rows * columns, true, places.data());
    } else {
      grid.bins_of(block.scores, rows * columns, logits, places.data());
    }
    for (int64_t column = 0, step = by_class ? 1 : columns; column < columns; ++column, table += 2 * bins) {
      const int32_t* bin = places.data() + (by_class ? column * rows : column);
      int64_t positive = multiclass ? column : 1, first = multiclass ? 0 : column;
      for (int64_t row = 0; row < rows; ++row) {
        int64_t own = first + row * labels_in_row, label = block.labels[own];
        Cell amount = label != kLeftOut;
        if constexpr (std::is_same_v<Cell, double>) amount *= block.weights[own];
        table[(bins & -int64_t{label == positive}) + bin[row * step]] += amount;
      }
    }
  }
};

// The parts "histogram" and "logits".
Object bin_scores(const View& preds, const View& target, std::optional<View> weight, PyObject* task, PyObject* cuts) {
  static const Name name("histogram");
  Scores batch(preds, target, weight, task);
  Grid grid(cuts);
  Shape shape{batch.columns, 2, grid.size + 1};
  int64_t cells = shape[0] * shape[1] * shape[2];
  return as_floats(preds, [&](auto zero) {
    using T = decltype(zero);
    return weight ? in_readings<T, double>(batch, name, shape, cells, Histogram<T, double>{batch, grid})
                  : in_readings<T, int64_t>(batch, name, shape, cells, Histogram<T, int64_t>{batch, grid});
  });
}

// Adds to the sums `[2, wrong or right, bin]` of the weights, and of the weighted confidences.
template <class T>
struct Confidences {
  const Scores& batch;
  const Grid& edges;
  std::vector<T> tops{};
  std::vector<double> shares{};
  std::vector<int32_t> rights{}, places{};
  std::vector<int64_t> choices{};

  void operator()(const Block<T>& block, bool logits, double* table) {
    int64_t rows = block.rows, columns = batch.columns;
    tops.resize(static_cast<size_t>(rows)), rights.resize(tops.size()), places.resize(tops.size()),
        choices.resize(tops.size());
    shares.resize(static_cast<size_t>(logits ? rows * columns : 0));
    T* top = tops.data();
    double* share = shares.data();
    vectorised([=, right = rights.data(), bests = choices.data()]() LOOP {
      if (columns < kShortRow) best_of_short(block.scores, rows, columns, bests);
      for (int64_t row = 0; row < rows; ++row) {
        int64_t best =
            columns < kShortRow ? bests[row] : std::max<int64_t>(best_of(block.scores + row * columns, columns), 0);
        T score = block.scores[row * columns + best];
        top[row] = score == score ? score : 0;
        right[row] = block.labels[row] == (columns == 1 ? 1 : best);
      }
      if (!logits) {
        for (int64_t row = 0; row < rows; ++row) top[row] = std::min(std::max(top[row], T{0}), T{1});
      } else if (columns == 1) {
        for (int64_t row = 0; row < rows; ++row) share[row] = sigmoid(top[row]);
      } else {
        top_probabilities(block.scores, top, rows, columns, share);
      }
    });
    logits ? add(block, share, table) : add(block, top, table);
  }

  // They go to the start of `shares`, which has room for one of each logit.
  static IN_LOOP void top_probabilities(const T* logits, const T* top, int64_t rows, int64_t columns, double* shares) {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t at = row * columns; at < (row + 1) * columns; ++at) {
        double gap = static_cast<double>(logits[at]) - top[row];
        shares[at] = gap < 0 ? gap : 0;  // inf less inf is no gap
      }
    }
    for (int64_t at = 0; at < rows * columns; ++at) shares[at] = exp_of_negative(shares[at]);
    for (int64_t row = 0; row < rows; ++row) {
      double total = 0;
      for (int64_t at = row * columns; at < (row + 1) * columns; ++at) total += shares[at];
      shares[row] = 1 / total;
    }
  }

  template <class Real>
  void add(const Block<T>& block, const Real* confidences, double* table) {
    int64_t bins = edges.size - 1;
    edges.bins_of(confidences, block.rows, false, places.data());
    for (int64_t row = 0; row < block.rows; ++row) {
      double amount = (block.labels[row] != kLeftOut) * (block.weights ? block.weights[row] : 1);
      int64_t cell = std::clamp<int64_t>(places.data()[row], 1, bins) - 1 + bins * rights.data()[row];
      table[cell] += amount;
      table[2 * bins + cell] += amount * confidences[row];
    }
  }
};

// The parts "sums" and "logits".
Object bin_confidences(const View& preds, const View& target, std::optional<View> weight, PyObject* task,
                       PyObject* cuts) {
  static const Name name("sums");
  Scores batch(preds, target, weight, task);
  Grid edges(cuts);
  require(!batch.multilabel && edges.size > 1);
  Object parts = as_floats(preds, [&](auto zero) {
    using T = decltype(zero);
    return in_readings<T, double>(batch, name, {2, 2, edges.size - 1}, 4 * (edges.size - 1),
                                  Confidences<T>{batch, edges});
  });
  require(batch.from_logits.value_or(true) || !batch.outside());
  return parts;
}

template <class T, bool kLogits>
Object transposed(const View& scores) {
  constexpr int64_t kPiece = 1 << 17;  // scores
  int64_t rows = scores.shape[0], columns = scores.shape[1],
          step = std::min(samples_in_block(columns) * (kLogits ? 1 : 4), rows);
  auto out = make_tensor<std::conditional_t<kLogits, double, T>>({columns, rows});
  int64_t piece = step * pieces_of(kPiece, step * columns), pieces = pieces_of(rows, piece);
  in_threads(pieces, threads_for(pieces), [&](int64_t index, int) {
    auto buffer = buffer_of<T>(step * columns);
    LogOdds log_odds(columns);
    for (int64_t at = index * piece; at < std::min(rows, (index + 1) * piece); at += step) {
      int64_t taken = std::min(step, rows - at);
      const T* given = scores.read(at * columns, taken * columns, buffer.get());
      if constexpr (kLogits) {
        const double* keys = log_odds.of(given, taken);
        for (int64_t column = 0; column < columns; ++column)
          std::copy_n(keys + column * taken, taken, out.data + column * rows + at);
      } else {
        for (int64_t column = 0; column < columns; ++column) {
          for (int64_t row = 0; row < taken; ++row) out[column * rows + at + row] = given[row * columns + column];
        }
      }
    }
  });
  return out.object;
}

Object by_column(const View& scores, bool logits) {
  require(scores.shaped({-1, -1}).size > 0 && (scores.type == Type::Float32 || scores.type == Type::Float64));
  require(!logits || (scores.shape[1] > 1 && scores.shape[1] < (1 << 30)));
  return as_floats(scores, [&](auto zero) {
    using T = decltype(zero);
    return logits ? transposed<T, true>(scores) : transposed<T, false>(scores);
  });
}

const Export<bin_scores> exported_bin_scores("bin_scores");
const Export<bin_confidences> exported_bin_confidences("bin_confidences");
const Export<by_column> exported_by_column("by_column");

}  // namespace
