// The loop of heights.py. Both lists ascend, so one walk along the curve serves all places.

#include "native/binding.h"

namespace {

Object feet_and_tops(const View& given_across, const View& given_up, const View& given_places) {
  require(given_across.shaped({-1}).same_shape(given_up));
  Span<const double> inner_across = given_across.span<const double>(), inner_up = given_up.span<const double>();
  Span<const double> places = given_places.shaped({-1}).span<const double>();
  int64_t end = inner_across.size + 1;  // the index of (1, 1), as 0 is that of (0, 0)
  auto across = [=](int64_t index) { return index <= 0 ? 0 : index >= end ? 1 : inner_across[index - 1]; };
  auto up = [=](int64_t index) { return index <= 0 ? 0 : index >= end ? 1 : inner_up[index - 1]; };

  Made<double> heights = make_tensor<double>({2, places.size});
  {
    WithoutGil others_run(places.size > (1 << 15));
    for (int64_t index = 0, first = 0, last = 0; index < places.size; ++index) {
      double place = places[index];
      require(0 <= place && place <= 1);
      while (first < end && across(first) < place) ++first;
      while (last < end && across(last + 1) <= place) ++last;
      double foot = up(first), top = up(last);
      if (first > last) {
        double share = (place - across(last)) / (across(first) - across(last));
        foot = top = top + share * (foot - top);
      }
      heights[index] = foot, heights[places.size + index] = top;
    }
  }
  return heights.object;
}

const Export<feet_and_tops> exported("feet_and_tops");

}  // namespace
