// The loop of intersections.py, an image at a time. A mask is decoded once, and only if its box meets another's.

#include "masks/strings.h"
#include "native/binding.h"
#include "native/threads.h"

namespace masks {
namespace {

constexpr int64_t kPiece = 16;  // images

struct Run {
  int32_t start, stop;
};

// A mask of the image in hand. Its runs lie in a buffer that the image's masks share.
struct Mask {
  int64_t row;
  int32_t left, top, right, bottom;
  int64_t first_run = 0, runs = -1;  // -1 until it is decoded
};

// The arrays of a `Side`, given as a tuple.
struct Side {
  Text text;
  Span<const int64_t> text_offsets, rows, offsets;
  Span<const int32_t> corners;

  Side(PyObject* arrays, int64_t images) {
    require(PyTuple_Check(arrays) && PyTuple_Size(arrays) == 5);
    auto array = [&](Py_ssize_t place) { return View(PyTuple_GetItem(arrays, place)); };
    text = array(0).span<const uint8_t>();
    text_offsets = array(1).span<const int64_t>();
    require(text_offsets.size > 0);
    corners = array(2).shaped({text_offsets.size - 1, 4}).span<const int32_t>();
    rows = array(3).span<const int64_t>();
    offsets = array(4).shaped({images + 1}).span<const int64_t>();
  }

  Mask mask(int64_t row) const {
    require(0 <= row && row < text_offsets.size - 1);
    return {row, corners[4 * row], corners[4 * row + 1], corners[4 * row + 2], corners[4 * row + 3]};
  }
};

struct Runs {
  std::vector<Run> buffer;
  int64_t used = 0;

  // The mask's runs, which stay where they are until the next call.
  Span<const Run> of(Mask& mask, const Side& side) {
    if (mask.runs < 0) {
      Text text = row_of(side.text, side.text_offsets, mask.row);
      buffer.resize(std::max(buffer.size(), static_cast<size_t>(used + text.size / 2)));
      Run *first = buffer.data() + used, *next = first;
      auto keep = [&](int64_t start, int64_t stop)
                      LOOP { *next++ = {static_cast<int32_t>(start), static_cast<int32_t>(stop)}; };
      require(read_spans(text, keep) >= 0);
      mask.first_run = used, mask.runs = next - first;
      used += mask.runs;
    }
    return {buffer.data() + mask.first_run, mask.runs};
  }
};

// The first run that ends after the `position`, or the last one. There is at least one.
const Run* first_after(Span<const Run> runs, int64_t position) {
  int64_t place = 0;
  for (int64_t left = runs.size; left > 1; left -= left / 2) {
    place += runs[place + left / 2 - 1].stop <= position ? left / 2 : 0;
  }
  return runs.data + place;
}

// The pixels in both masks, given that none lies before the `position`.
int32_t shared_by(Span<const Run> ours, Span<const Run> theirs, int64_t position) {
  if (!ours.size || !theirs.size) return 0;
  const Run *here = first_after(ours, position), *there = first_after(theirs, position);
  int32_t pixels = 0;
  for (; here != ours.end(); ++here) {
    for (; there->stop <= here->stop; ++there) {
      pixels += std::max(there->stop - std::max(here->start, there->start), 0);
      if (there + 1 == theirs.end()) return pixels;
    }
    pixels += std::max(here->stop - std::max(here->start, there->start), 0);
  }
  return pixels;
}

Object intersect_masks(const View& all_heights, PyObject* found_arrays, PyObject* true_arrays) {
  auto heights = all_heights.span<const int64_t>();
  const Side found(found_arrays, heights.size), truth(true_arrays, heights.size);
  std::vector<int64_t> first_pairs{0};
  for (int64_t image = 0; image < heights.size; ++image) {
    int64_t rows = row_of(found.rows, found.offsets, image).size,
            columns = row_of(truth.rows, truth.offsets, image).size;
    require(rows <= kMaxPixels && columns <= kMaxPixels && first_pairs.back() < int64_t{1} << 59);
    first_pairs.push_back(first_pairs.back() + rows * columns);
  }
  auto shared = make_tensor<int32_t>({first_pairs.back()});

  int64_t pieces = pieces_of(heights.size, kPiece);
  in_threads(pieces, threads_for(pieces), [&](int64_t piece, int) {
    std::vector<Mask> partners;
    Runs runs, true_runs;
    for (int64_t image = piece * kPiece; image < std::min(heights.size, (piece + 1) * kPiece); ++image) {
      int64_t height = heights[image], pair = first_pairs[static_cast<size_t>(image)];
      require(0 <= height && height <= kMaxPixels);
      partners.clear(), true_runs.used = 0;
      for (int64_t row : row_of(truth.rows, truth.offsets, image)) partners.push_back(truth.mask(row));
      for (int64_t row : row_of(found.rows, found.offsets, image)) {
        Mask mask = found.mask(row);
        runs.used = 0;
        for (Mask& other : partners) {
          int32_t left = std::max(mask.left, other.left), right = std::min(mask.right, other.right);
          bool meet = (left < right) & (std::max(mask.top, other.top) < std::min(mask.bottom, other.bottom));
          shared.at(pair++) = meet ? shared_by(runs.of(mask, found), true_runs.of(other, truth), left * height) : 0;
        }
      }
    }
  });
  return shared.object;
}

const Export<intersect_masks> exported("intersect_masks");

}  // namespace
}  // namespace masks
