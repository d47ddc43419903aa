// The measures of aligned boxes in detection/ops/iou_variants.py, and the gradients of their losses.
//
// A gradient follows autograd through the definition: equal arguments of a minimum or a maximum share it in halves,
// and neither a divisor that was replaced nor the weight of the aspect ratios has one.

#include <cmath>

#include "columns.h"
#include "geometry.h"
#include "native/binding.h"

namespace {

enum class Penalty { Generalized, Distance, Complete };  // as the definition numbers them

constexpr int64_t kBlock = 256, kPiece = 1 << 13;  // pairs of boxes
constexpr double kPi = 3.141592653589793;

struct Options {
  Penalty penalty;
  double eps, weight_eps, loss_eps;
};

// As `share`.
template <class T>
struct Share {
  Share(T part, T whole) : replaced(whole <= 0), divisor(replaced ? 1 : whole), value(part / divisor) {}
  T by_part() const { return 1 / divisor; }
  T by_whole() const { return replaced ? 0 : -value / divisor; }

  bool replaced;
  T divisor, value;
};

// A box along one axis, as `_upright` leaves it, and the derivatives of the measure by its ends.
template <class T>
struct Extent {
  Extent(T first, T second)
      : inverted(second < first), low(inverted ? (first + second) / 2 : first), high(inverted ? low : second) {}
  T size() const { return high - low; }
  T centre() const { return (low + high) / 2; }
  void stretch(T by_size) { by_high += by_size, by_low -= by_size; }
  void shift(T by_centre) { by_high += by_centre / 2, by_low += by_centre / 2; }

  bool inverted;
  T low, high, by_low = 0, by_high = 0;
};

// Both boxes along one axis.
template <class T>
struct Axis {
  Extent<T> boxes[2];

  T common() const { return greater(lesser(boxes[0].high, boxes[1].high) - greater(boxes[0].low, boxes[1].low), T{0}); }
  T enclosing() const { return greater(boxes[0].high, boxes[1].high) - lesser(boxes[0].low, boxes[1].low); }
  T apart() const { return boxes[0].centre() - boxes[1].centre(); }

  // Of two ends, the inner one bounds what is common, and the outer one what encloses.
  void stretch(T by_common, T by_enclosing) {
    auto part = [&](T inner, T outer) {
      return inner == outer ? (by_common + by_enclosing) / 2 : inner < outer ? by_common : by_enclosing;
    };
    for (int box = 0; box < 2; ++box) {
      boxes[box].by_high += part(boxes[box].high, boxes[1 - box].high);
      boxes[box].by_low -= part(boxes[1 - box].low, boxes[box].low);
    }
  }
};

template <class T>
T slant(T width, T height) {
  return width == 0 && height == 0 ? std::atan2(T{1}, T{1}) : std::atan2(width, height);
}

// The measure of a pair. If it is `derived`, the derivatives are left in the extents.
template <class T>
T measure(Axis<T>& x, Axis<T>& y, const Options& options, bool derived) {
  T eps = static_cast<T>(options.eps), loss_eps = static_cast<T>(options.loss_eps), shared = x.common() * y.common();
  T both = x.boxes[0].size() * y.boxes[0].size() + x.boxes[1].size() * y.boxes[1].size() - shared;
  T width = x.enclosing(), height = y.enclosing();
  Share<T> iou(shared, both + loss_eps);
  T value, by_both = iou.by_whole(), by_width, by_height;
  if (options.penalty == Penalty::Generalized) {
    Share<T> uncovered(width * height - both, width * height + loss_eps);
    value = iou.value - uncovered.value, by_both += uncovered.by_part();
    T by_enclosing = -(uncovered.by_part() + uncovered.by_whole());
    by_width = by_enclosing * height, by_height = by_enclosing * width;
  } else {
    Share<T> apartness(x.apart() * x.apart() + y.apart() * y.apart(), width * width + height * height + eps);
    value = iou.value - apartness.value;
    by_width = -apartness.by_whole() * 2 * width, by_height = -apartness.by_whole() * 2 * height;
    for (Axis<T>* axis : {&x, &y}) {
      T by_apart = -apartness.by_part() * 2 * axis->apart();
      axis->boxes[0].shift(by_apart), axis->boxes[1].shift(-by_apart);
    }
  }
  T by_slant = 0;
  if (options.penalty == Penalty::Complete) {
    T scale = static_cast<T>(4 / (kPi * kPi));
    T turn = slant(x.boxes[0].size(), y.boxes[0].size()) - slant(x.boxes[1].size(), y.boxes[1].size());
    T unlikeness = turn * turn * scale;
    T weight = Share<T>(unlikeness, 1 - iou.value + unlikeness + static_cast<T>(options.weight_eps)).value;
    value -= weight * unlikeness, by_slant = -weight * scale * 2 * turn;
  }
  if (!derived) return value;

  T by_shared = shared > 0 ? iou.by_part() - by_both : 0;
  x.stretch(by_shared * y.common(), by_width), y.stretch(by_shared * x.common(), by_height);
  for (int box = 0; box < 2; ++box) {
    T across = x.boxes[box].size(), down = y.boxes[box].size(), diagonal = across * across + down * down;
    T turning = diagonal > 0 ? (box ? -by_slant : by_slant) / diagonal : 0;
    x.boxes[box].stretch(by_both * down + turning * down), y.boxes[box].stretch(by_both * across - turning * across);
  }
  return value;
}

// Calls `visit(pair, x, y)` for each pair of the corners `first` and `second`. One that is not finite declines.
template <class T, class Visit>
void each_pair(const View& first, const View& second, Visit&& visit) {
  in_pieces(first.size / 4, kPiece, [&](int64_t pair, int64_t stop) {
    T buffers[2][4 * kBlock];
    while (pair < stop) {
      int64_t count = std::min(kBlock, stop - pair);
      const T *a = first.read(4 * pair, 4 * count, buffers[0]), *b = second.read(4 * pair, 4 * count, buffers[1]);
      for (; count--; a += 4, b += 4) {
        require(std::isfinite(a[0] + a[1] + a[2] + a[3] + b[0] + b[1] + b[2] + b[3]));
        Axis<T> x{{{a[0], a[2]}, {b[0], b[2]}}}, y{{{a[1], a[3]}, {b[1], b[3]}}};
        visit(pair++, x, y);
      }
    }
  });
}

Options checked(const View& first, const View& second, int64_t penalty, double eps, double weight_eps,
                std::optional<double> loss_eps) {
  require(first.same_shape(second) && first.ndim > 0 && first.shape[first.ndim - 1] == 4 && first.type == second.type);
  require((first.type == Type::Float32 || first.type == Type::Float64) && 0 <= penalty && penalty <= 2);
  return {static_cast<Penalty>(penalty), eps, weight_eps, loss_eps.value_or(0)};
}

Object iou_measures(const View& first, const View& second, int64_t penalty, double eps, double weight_eps,
                    std::optional<double> loss_eps) {
  Options options = checked(first, second, penalty, eps, weight_eps, loss_eps);
  return as_floats(first, [&](auto zero) {
    using T = decltype(zero);
    Made<T> values = make_tensor<T>(Shape(first.shape, first.shape + first.ndim - 1));
    each_pair<T>(first, second,
                 [&](int64_t pair, Axis<T>& x, Axis<T>& y) { values[pair] = measure(x, y, options, false); });
    return values.object;
  });
}

// The gradients of `first` and `second`, from that of the losses.
Object iou_loss_gradients(const View& first, const View& second, int64_t penalty, double eps, double weight_eps,
                          std::optional<double> loss_eps, const View& given) {
  Options options = checked(first, second, penalty, eps, weight_eps, loss_eps);
  require(given.ndim == first.ndim - 1 && std::equal(given.shape, given.shape + given.ndim, first.shape));
  return as_floats(first, [&](auto zero) {
    using T = decltype(zero);
    Column<T> by_loss(given);
    Shape shape(first.shape, first.shape + first.ndim);
    Made<T> gradients[] = {make_tensor<T>(shape), make_tensor<T>(shape)};
    each_pair<T>(first, second, [&](int64_t pair, Axis<T>& x, Axis<T>& y) {
      measure(x, y, options, true);
      for (int box = 0; box < 2; ++box) {
        T* out = &gradients[box][4 * pair];
        for (const Extent<T>& extent : {x.boxes[box], y.boxes[box]}) {
          T by_middle = (extent.by_low + extent.by_high) / 2;
          out[0] = -by_loss[pair] * (extent.inverted ? by_middle : extent.by_low);
          out[2] = -by_loss[pair] * (extent.inverted ? by_middle : extent.by_high);
          ++out;
        }
      }
    });
    return tuple({gradients[0].object, gradients[1].object});
  });
}

const Export<iou_measures> exported_measures("iou_measures");
const Export<iou_loss_gradients> exported_gradients("iou_loss_gradients");

}  // namespace
