// The loop of `ExactScores.measure`, in classification/stores.py.

#include "curves/scores.h"

namespace {

constexpr int64_t kPiece = 1 << 16;  // scores

template <class T, class Label>
Object stored(Scores& batch) {
  static const Name names[2][2] = {{Name("scores"), Name("labels")},
                                   {Name("weighted_scores"), Name("weighted_labels")}};
  static const Name weights_name("weights");
  Shape wide{batch.rows, batch.columns}, flat{batch.rows};
  Made<T> scores = make_tensor<T>(batch.multiclass || batch.multilabel ? wide : flat);
  Made<Label> labels = make_tensor<Label>(batch.multilabel ? wide : flat);
  std::optional<Made<double>> weights;
  if (batch.weighted()) weights = make_tensor<double>(batch.multilabel ? wide : flat);

  int64_t piece = std::max<int64_t>(kPiece / batch.columns, 1), pieces = pieces_of(batch.rows, piece);
  in_threads(pieces, threads_for(pieces), [&](int64_t index, int) {
    batch.each_block<T>(index * piece, std::min(batch.rows, (index + 1) * piece), [&](const Block<T>& block) {
      int64_t first = block.start * batch.labels_in_row, count = block.rows * batch.labels_in_row;
      std::copy_n(block.scores, block.rows * batch.columns, scores.data + block.start * batch.columns);
      std::transform(block.labels, block.labels + count, labels.data + first,
                     [](int32_t label) { return static_cast<Label>(label); });
      if (weights) std::copy_n(block.weights, count, weights->data + first);
    });
  });

  Dict made;
  made.set(names[batch.weighted()][0], list_of(scores.object)).set(names[batch.weighted()][1], list_of(labels.object));
  if (weights) made.set(weights_name, list_of(weights->object));
  return batch.parts(made);
}

Object store_scores(const View& preds, const View& target, std::optional<View> weight, PyObject* task) {
  Scores batch(preds, target, weight, task);
  return as_floats(preds, [&](auto zero) {
    return batch.multiclass ? stored<decltype(zero), int32_t>(batch) : stored<decltype(zero), int8_t>(batch);
  });
}

const Export<store_scores> exported("store_scores");

}  // namespace
