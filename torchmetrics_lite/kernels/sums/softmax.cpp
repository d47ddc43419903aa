// The loop of softmax.py, and of `Surprises` in text/perplexity.py: the targets' negative log-probabilities.
//
// Logits are read once. A row's exponentials are taken about the greatest logit so far, and when a later block has a
// greater one, their sum is scaled down to it.

#include <cmath>

#include "blocks.h"
#include "native/binding.h"
#include "native/elementary.h"
#include "native/threads.h"

namespace {

struct Batch {
  const View &logits, &target;
  std::optional<View> weight;
  std::optional<int64_t> ignore_index;
  int64_t words;
  bool refuses_probabilities;
};

// It passes over NaN, which the sum then shows.
template <class T>
IN_LOOP T greatest_of(const T* values, int64_t count, T greatest) {
  int64_t at = 0;
  if (count >= 2 * kLanes) {
    T lanes[kLanes];
    for (T& lane : lanes) lane = greatest;
    for (; at + kLanes <= count; at += kLanes) {
      KEEP_LOOP for (int lane = 0; lane < kLanes; ++lane) {
        lanes[lane] = values[at + lane] > lanes[lane] ? values[at + lane] : lanes[lane];
      }
    }
    for (T lane : lanes) greatest = lane > greatest ? lane : greatest;
  }
  for (; at < count; ++at) greatest = values[at] > greatest ? values[at] : greatest;
  return greatest;
}

// Whether the definition could take a row for a distribution. Its own margin is narrower, but it rounds the sum.
bool may_be_probabilities(const Batch& batch, int64_t row) {
  double buffer[kBlockRows], total = 0;
  for (int64_t word = 0; word < batch.words; word += kBlockRows) {
    int64_t count = std::min(kBlockRows, batch.words - word);
    const double* scores = batch.logits.read(row * batch.words + word, count, buffer);
    if (*std::min_element(scores, scores + count) < 0) return false;
    total += total_of(scores, count);
  }
  return std::fabs(total - 1) < 0.02;
}

template <class T>
WeightedSum sum_tokens(const Batch& batch, int64_t start, int64_t stop) {
  return widely_vectorised([&]() LOOP {
    constexpr T kLowest = std::numeric_limits<T>::lowest();
    alignas(64) T buffer[kBlock], tops[kBlockRows], chosen[kBlockRows];
    alignas(64) double terms[kBlock], totals[kBlockRows], weight_buffer[kBlockRows], weights[kBlockRows];
    int64_t label_buffer[kBlockRows], labels[kBlockRows];
    WeightedSum result;
    for (int64_t first = start, rows; first < stop; first += rows) {
      rows = std::min(rows_in_block(batch.words), stop - first);
      const double* given = batch.weight ? batch.weight->read(first, rows, weight_buffer) : nullptr;
      std::copy_n(batch.target.read(first, rows, label_buffer), rows, labels);
      for (int64_t row = 0; row < rows; ++row) {
        double weight = given ? given[row] : 1;
        require(weight >= 0 && weight < kInfinity);
        weights[row] = labels[row] == batch.ignore_index ? 0 : weight;
        if (weights[row] == 0) labels[row] = 0;
        require(0 <= labels[row] && labels[row] < batch.words);
        tops[row] = chosen[row] = kLowest, totals[row] = 0;
      }
      double weight = total_of(weights, rows);
      if (weight == 0) continue;

      for (int64_t word = 0; word < batch.words; word += kBlock) {
        int64_t width = std::min(kBlock, batch.words - word);
        const T* block = batch.logits.read(first * batch.words + word, rows * width, buffer);
        for (int64_t row = 0; row < rows; ++row) {
          const T* logits = block + row * width;
          T top = greatest_of(logits, width, tops[row]);
          if (word && top > tops[row]) totals[row] *= elementary::exp(double{tops[row]} - top);
          tops[row] = top;
          if (word <= labels[row] && labels[row] < word + width) chosen[row] = logits[labels[row] - word];
          for (int64_t at = 0; rows > 1 && at < width; ++at) terms[row * width + at] = double{logits[at]} - top;
        }
        if (rows > 1) {
          for (int64_t at = 0; at < rows * width; ++at) terms[at] = elementary::exp(terms[at]);
        } else {
          for (int64_t at = 0; at < width; ++at) terms[at] = elementary::exp(double{block[at]} - tops[0]);
        }
        add_rows(terms, rows, width, totals);
      }

      for (int64_t row = 0; row < rows; ++row) {
        double top = tops[row], surprise = elementary::log(totals[row]) + (top - chosen[row]);
        surprise = top > kLowest ? surprise : kNaN;
        terms[row] = weights[row] > 0 ? weights[row] * surprise : 0;
      }
      result.add({total_of(terms, rows), weight});
      require(!std::isnan(result.total));
      for (int64_t row = 0; batch.refuses_probabilities && row < rows; ++row)
        require(!(weights[row] > 0 && 0 < tops[row] && tops[row] < 1 && may_be_probabilities(batch, first + row)));
    }
    return result;
  });
}

// Probabilities are a fault in a vocabulary of `many_words` or more.
Object sum_surprises(const View& logits, const View& target, const std::optional<View>& weight,
                     std::optional<int64_t> ignore_index, int64_t many_words) {
  require(logits.floating() && logits.size > 0 && logits.ndim == target.ndim + 1);
  require(std::equal(target.shape, target.shape + target.ndim, logits.shape));
  require(!(ignore_index && target.floating()));  // the definition would round it to their type
  int64_t words = logits.shape[target.ndim];
  Batch batch{logits, target, {}, ignore_index, words, words >= many_words};
  if (weight) batch.weight = weight->spread(target);

  auto sum = needs_double(logits) ? sum_tokens<double> : sum_tokens<float>;
  auto job = [&](int64_t start, int64_t stop) { return sum(batch, start, stop); };
  auto sums = sum_in_pieces<WeightedSum>(target.size, pieces_of(1 << 17, words), job);
  require(std::isfinite(sums.weight) && sums.weight > 0);
  return sums.parts();
}

const Export<sum_surprises> exported("sum_surprises");

}  // namespace
