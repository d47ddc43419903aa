// The loop of ranks.py.

#include "curves/radix.h"
#include "native/binding.h"
#include "native/threads.h"

namespace {

constexpr int64_t kBlock = 2048;

// Calls `take(index, value)` for each element of a row.
template <class T, class Take>
void each_value(const View& row, Take&& take) {
  T buffer[kBlock];
  for (int64_t at = 0; at < row.size; at += kBlock) {
    int64_t count = std::min(kBlock, row.size - at);
    const T* values = row.read(at, count, buffer);
    for (int64_t index = 0; index < count; ++index) take(at + index, values[index]);
  }
}

// The weight below each value less that above it. `room` holds two items for each, and the ranks take its second half.
template <class T>
const double* centred_ranks(const View& row, const double* weights, Placed<KeyOf<T>>* room) {
  int64_t size = row.size;
  each_value<T>(row, [=](int64_t index, T value) {
    T number = value == value ? value + 0 : 0;  // the sum makes both zeros one
    KeyOf<T> bits;
    std::memcpy(&bits, &number, sizeof bits);
    room[index] = {key_of_bits(bits), static_cast<uint32_t>(index)};
  });
  radix_sort(room, room + size, size);

  double *ranks = reinterpret_cast<double*>(room + size), total = weights ? 0 : static_cast<double>(size);
  for (int64_t index = 0; weights && index < size; ++index) total += weights[room[index].place];
  double below = 0, up_to = 0;
  for (int64_t start = 0, stop = 0; start < size; below = up_to) {
    do {
      up_to += weights ? weights[room[stop].place] : 1;
    } while (++stop < size && room[stop].key == room[start].key);
    double rank = below + (up_to - total);
    for (; start < stop; ++start) std::memcpy(ranks + room[start].place, &rank, sizeof rank);
  }
  return ranks;
}

// A weight for each sample, which is 0 where the prediction is NaN. It is empty if all are 1.
template <class T>
std::vector<double> weights_of(const View& preds, const std::optional<View>& weight) {
  std::vector<double> weights(weight ? static_cast<size_t>(preds.size) : 0);
  if (weight) each_value<double>(*weight, [&](int64_t index, double value) { weights.data()[index] = value; });
  each_value<T>(preds, [&](int64_t index, T value) {
    if (value == value) return;
    weights.resize(static_cast<size_t>(preds.size), 1);
    weights.data()[index] = 0;
  });
  return weights;
}

template <class T>
Object products(const View& preds, const View& target, const std::optional<View>& weight) {
  int64_t rows = preds.shape[0], size = preds.shape[1];
  Made<double> sums = make_tensor<double>({3, rows});
  std::fill(sums.begin(), sums.end(), 0.0);
  Room<Placed<KeyOf<T>>> room(4 * size);
  for (int64_t row = 0; row < rows; ++row) {
    std::vector<double> own = weights_of<T>(preds.select(0, row), weight ? weight->select(0, row) : weight);
    const double *weights = own.empty() ? nullptr : own.data(), *ranks[2];
    auto rank = [&](int64_t side, int) {
      ranks[side] = centred_ranks<T>((side ? target : preds).select(0, row), weights, room.data() + 2 * side * size);
    };
    size < (1 << 14) ? (rank(0, 0), rank(1, 0)) : in_threads(2, threads_for(2), rank);
    for (int64_t at = 0; at < size; at += kBlock) {  // a sum of sums loses fewer digits
      double block[3] = {};
      for (int64_t index = at; index < std::min(size, at + kBlock); ++index) {
        double first = ranks[0][index], second = ranks[1][index], amount = weights ? weights[index] : 1;
        block[0] += first * first * amount, block[1] += second * second * amount, block[2] += first * second * amount;
      }
      for (int sum = 0; sum < 3; ++sum) sums[sum * rows + row] += block[sum];
    }
  }
  return sums.object;
}

Object rank_products(const View& preds, const View& target, std::optional<View> weight) {
  require(preds.shaped({-1, -1}).same_shape(target) && preds.size > 0 && preds.shape[1] <= kMostSorted);
  require(preds.floating() && target.floating() && (!weight || weight->same_shape(preds)));
  bool wide = preds.type == Type::Float64 || target.type == Type::Float64;
  return wide ? products<double>(preds, target, weight) : products<float>(preds, target, weight);
}

const Export<rank_products> exported("rank_products");

}  // namespace
