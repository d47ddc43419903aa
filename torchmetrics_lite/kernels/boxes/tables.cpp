// The loops of tables.py, each of which is one pass over its columns.

#include <limits>

#include "columns.h"
#include "native/binding.h"
#include "native/vectors.h"

namespace {

constexpr int64_t kBlock = 512;  // rows

Object corners_and_areas(PyObject* given, bool sized, bool centred) {
  View boxes(given);
  bool are_corners = !sized && boxes.type == Type::Float64 && boxes.contiguous;
  int64_t rows = boxes.shaped({-1, 4}).shape[0];
  Made<double> corners = make_tensor<double>({are_corners ? 0 : rows, 4}), areas = make_tensor<double>({rows});
  in_pieces(rows, kRowsOfPiece, [&](int64_t start, int64_t stop) {
    double buffer[4 * kBlock];
    for (int64_t row = start; row < stop;) {
      int64_t end = std::min(row + kBlock, stop);
      for (const double* box = boxes.read(4 * row, 4 * (end - row), buffer); row < end; ++row, box += 4) {
        double x = box[0], y = box[1], c = box[2], d = box[3];
        areas[row] = sized ? c * d : (c - x) * (d - y);
        if (are_corners) continue;
        double* out = &corners[4 * row];
        if (sized && centred) {
          out[0] = x - c / 2, out[1] = y - d / 2, out[2] = x + c / 2, out[3] = y + d / 2;
        } else {
          out[0] = x, out[1] = y, out[2] = sized ? x + c : c, out[3] = sized ? y + d : d;
        }
      }
    }
  });
  return tuple({are_corners ? Object::borrowed(given) : corners.object, areas.object});
}

// It takes the labels that are small enough to count, as nearly all are.
Object number_classes(const View& found, const View& real) {
  constexpr int64_t kMostLabels = 1 << 16;
  Column<int64_t> sides[] = {Column<int64_t>(found.shaped({-1})), Column<int64_t>(real.shaped({-1}))};
  std::vector<int64_t> numbers, classes;
  for (const Column<int64_t>& side : sides) {
    for (int64_t label : side) {
      require(0 <= label && label < kMostLabels);
      if (label >= length(numbers)) numbers.resize(static_cast<size_t>(label + 1));
      numbers[label] = 1;
    }
  }
  for (int64_t label = 0; label < length(numbers); ++label) {
    if (std::exchange(numbers[label], length(classes))) classes.push_back(label);
  }
  auto numbered = [&](const Column<int64_t>& side) {
    Made<int64_t> made = make_tensor<int64_t>({side.size});
    in_pieces(side.size, 2 * kRowsOfPiece, [&](int64_t start, int64_t stop) {
      Span<const int64_t> table{numbers.data(), length(numbers)};
      for (int64_t row = start; row < stop; ++row) made[row] = table.at(side[row]);
    });
    return made.object;
  };
  return tuple({tensor_of(classes), numbered(sides[0]), numbered(sides[1])});
}

IN_LOOP void mark_within(const double* areas, int64_t count, std::pair<double, double> bounds, uint8_t* flags) {
  auto [low, high] = bounds;
  bool no_low = !(low > 0), no_high = !(high < std::numeric_limits<double>::infinity());
  for (int64_t row = 0; row < count; ++row)
    flags[row] = (no_low | (areas[row] >= low)) & (no_high | (areas[row] <= high));
}

Object within(const View& given_areas, const std::optional<View>& given_order, PyObject* ranges) {
  Column<double> areas(given_areas.shaped({-1}));
  std::optional<Column<int64_t>> order;
  if (given_order) order.emplace(given_order->shaped({-1}));
  std::vector<std::pair<double, double>> bounds;
  require(PyTuple_Check(ranges));
  for (Py_ssize_t place = 0; place < PyTuple_Size(ranges); ++place) {
    PyObject* range = PyTuple_GetItem(ranges, place);
    require(PyTuple_Check(range) && PyTuple_Size(range) == 2);
    bounds.emplace_back(argument<double>(PyTuple_GetItem(range, 0)), argument<double>(PyTuple_GetItem(range, 1)));
  }
  int64_t rows = order ? order->size : areas.size;
  Made<uint8_t> flags = make_flags({length(bounds), rows});
  in_pieces(rows, kRowsOfPiece, [&](int64_t start, int64_t stop) {
    double block[kBlock];
    for (; start < stop; start += kBlock) {
      int64_t count = std::min(kBlock, stop - start);
      for (int64_t row = 0; row < count; ++row) block[row] = areas.at(order ? (*order)[start + row] : start + row);
      for (int64_t range = 0; range < length(bounds); ++range) {
        vectorised([&]() LOOP { mark_within(block, count, bounds[range], &flags[range * rows + start]); });
      }
    }
  });
  return flags.object;
}

const Export<corners_and_areas> exported_corners_and_areas("corners_and_areas");
const Export<number_classes> exported_number_classes("number_classes");
const Export<within> exported_within("within");

}  // namespace
