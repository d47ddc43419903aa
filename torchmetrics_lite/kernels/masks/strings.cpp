// The loop of `measure` in strings.py: one pass over each string, which keeps none of its runs.

#include "masks/strings.h"

#include "native/binding.h"
#include "native/threads.h"

namespace masks {
namespace {

constexpr int64_t kPiece = 1024;  // strings

IN_LOOP void measure(Text text, int64_t height, int64_t& total, int64_t& area, Span<int32_t> corners) {
  int64_t pixels = 0, first = 0, end = 0, top = height, bottom = 0;
  int64_t column_start = -2 * height;  // so that the first span is not in the next column
  total = read_spans(text, [&](int64_t start, int64_t stop) LOOP {
    if (start == stop) return;
    column_start += height;  // mostly a span lies in the column after its predecessor's, which saves dividing
    if (static_cast<uint64_t>(start - column_start) >= static_cast<uint64_t>(height)) {
      column_start = start - static_cast<uint32_t>(start) % static_cast<uint32_t>(height);
      if (!pixels) first = start;
    }
    top = std::min(top, start - column_start), bottom = std::max(bottom, stop - column_start);
    pixels += stop - start, end = stop;
  });
  area = pixels;
  std::fill(corners.begin(), corners.end(), 0);
  if (!pixels) return;
  // A span that goes on into the next column touches both the bottom and the top.
  corners[0] = static_cast<int32_t>(first / height);
  corners[1] = static_cast<int32_t>(bottom > height ? 0 : top);
  corners[2] = static_cast<int32_t>((end - 1) / height + 1);
  corners[3] = static_cast<int32_t>(std::min(bottom, height));
}

Object measure_strings(const View& all_text, const View& all_offsets, const View& all_heights) {
  Text text = all_text.span<const uint8_t>();
  auto heights = all_heights.span<const int64_t>();
  auto offsets = all_offsets.shaped({heights.size + 1}).span<const int64_t>();
  auto totals = make_tensor<int64_t>({heights.size}), areas = make_tensor<int64_t>({heights.size});
  auto corners = make_tensor<int32_t>({heights.size, 4});
  int64_t pieces = pieces_of(heights.size, kPiece);
  in_threads(pieces, threads_for(pieces), [&](int64_t piece, int) {
    for (int64_t row = piece * kPiece; row < std::min(heights.size, (piece + 1) * kPiece); ++row) {
      int64_t height = heights[row];
      require(0 < height && height <= kMaxPixels);
      measure(row_of(text, offsets, row), height, totals[row], areas[row], corners.slice(4 * row, 4 * row + 4));
    }
  });
  return tuple({totals.object, areas.object, corners.object});
}

const Export<measure_strings> exported("measure_strings");

}  // namespace
}  // namespace masks
