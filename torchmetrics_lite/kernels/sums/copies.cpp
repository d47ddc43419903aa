// The loops of the statistics that store their inputs: `StoredPairs` in regression/correlations.py, and `Collected` and
// `table_of` in aggregation/values.py. Each block is searched for NaN as it is copied.

#include <cmath>

#include "blocks.h"
#include "native/binding.h"
#include "native/elementary.h"
#include "native/part.h"
#include "native/threads.h"

namespace {

constexpr int64_t kPiece = 1 << 18;

template <class T>
Object copy_as(const View& values, const Shape& shape, bool takes_nan) {
  Made<T> copy = make_tensor<T>(shape);
  require(copy.size == values.size);
  int64_t pieces = pieces_of(values.size, kPiece);
  in_threads(pieces, threads_for(pieces), [&](int64_t piece, int) {
    for (int64_t start = piece * kPiece; start < std::min(values.size, (piece + 1) * kPiece); start += kBlock) {
      int64_t count = std::min(kBlock, values.size - start);
      T buffer[kBlock], *into = copy.data + start;
      const T* block = values.read(start, count, buffer);
      T found = vectorised([=]() LOOP {
        T nan = 0;
        for (int64_t at = 0; at < count; ++at) into[at] = block[at], nan = block[at] != block[at] ? 1 : nan;
        return nan;
      });
      require(takes_nan || found == 0);
    }
  });
  return copy.object;
}

Object copy_of(const View& values, const Shape& shape, bool wide, bool takes_nan) {
  return (wide ? copy_as<double> : copy_as<float>)(values, shape, takes_nan);
}

// [rows, 3, outputs]: the predictions, which are NaN where the weight is 0, the targets and the weights.
Object weighted_pairs(const View& preds, const View& target, const View& weight, int64_t outputs) {
  Made<double> table = make_tensor<double>({target.size / outputs, 3, outputs});
  WithoutGil others_run(target.size > kPiece);
  double buffers[3][kBlock], *row = table.data;
  for (int64_t start = 0, column = 0; start < target.size; start += kBlock) {
    int64_t count = std::min(kBlock, target.size - start);
    const double *ours = preds.read(start, count, buffers[0]), *theirs = target.read(start, count, buffers[1]);
    const double* weights = weight.read(start, count, buffers[2]);
    for (int64_t at = 0; at < count; ++at) {
      bool counts = weights[at] != 0;
      require(!counts ||
              (weights[at] > 0 && weights[at] < kInfinity && !std::isnan(ours[at]) && !std::isnan(theirs[at])));
      row[column] = counts ? ours[at] : kNaN, row[outputs + column] = theirs[at],
      row[2 * outputs + column] = weights[at];
      if (++column == outputs) column = 0, row += 3 * outputs;
    }
  }
  return table.object;
}

Object store_pairs(const View& preds, const View& target, const std::optional<View>& weight, int64_t outputs) {
  require(preds.same_shape(target) && target.size > 0 && target.ndim <= 2);
  require(outputs == (target.ndim == 2 ? target.shape[1] : 1));
  static const Name preds_name("preds"), target_name("target"), weighted("weighted");
  if (weight) return Dict().set(weighted, list_of(weighted_pairs(preds, target, weight->spread(target), outputs)));
  auto stored = [&](const View& side) {
    return list_of(
        copy_of(side, {side.size / outputs, outputs}, side.type == Type::Float64 || !side.floating(), false));
  };
  return Dict().set(preds_name, stored(preds)).set(target_name, stored(target));
}

// `value` is a tensor or a number. float32 is stored as it is, unless it must be `wide`.
Object store_values(PyObject* value, bool wide, bool takes_nan) {
  static const Name values_name("values"), widest("widest"), narrowest("narrowest");
  Made<double> sizes = make_part<double>({View::kMostDimensions - 1});
  Dict parts;
  if (PyFloat_Check(value) || PyLong_Check(value)) {
    double number = argument<double>(value);
    require(takes_nan || !std::isnan(number));
    parts.set(values_name, list_of(tensor_of<double>({number})));
  } else {
    View values(value);
    require(values.size > 0);
    for (int dim = 1; dim < values.ndim; ++dim) sizes[dim - 1] = static_cast<double>(values.shape[dim]);
    parts.set(values_name, list_of(copy_of(values, {values.size}, wide || values.type != Type::Float32, takes_nan)));
  }
  return parts.set(widest, sizes.object).set(narrowest, sizes.object);
}

// A flat copy in float64.
Object wide_copy(const View& values, bool takes_nan) { return copy_of(values, {values.size}, true, takes_nan); }

const Export<store_pairs> exported_pairs("store_pairs");
const Export<store_values> exported_values("store_values");
const Export<wide_copy> exported_copy("wide_copy");

}  // namespace
