// The loop of intersections.py, an image at a time. A mask is decoded once, and only if its box meets another's.

#include "masks/strings.h"
#include "native/binding.h"
#include "native/threads.h"

namespace masks {
namespace {

constexpr int64_t kPiece = 16;  // images
constexpr int kBlock = 8;       // runs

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

// The runs inside a mask. `kBlock` more may be read after the last: they share nothing, and are in no run's way.
struct Runs {
  const int32_t *starts, *stops;
  int64_t size;

  // The first run that ends after the `position`, or the last one.
  IN_LOOP int64_t first_after(int64_t position) const {
    int64_t place = 0;
    for (int64_t left = size; left > 1; left -= left / 2)
      place += stops[place + left / 2 - 1] <= position ? left / 2 : 0;
    return place;
  }
};

struct Decoded {
  std::vector<int32_t> starts, stops;
  int64_t used = 0;

  // The mask's runs, which stay where they are until the next call.
  Runs of(Mask& mask, const Side& side) {
    if (mask.runs < 0) decode(mask, row_of(side.text, side.text_offsets, mask.row));
    return {starts.data() + mask.first_run, stops.data() + mask.first_run, mask.runs};
  }

  void decode(Mask& mask, Text text) {
    size_t room = static_cast<size_t>(used + text.size / 2 + kBlock);
    if (room > starts.size()) starts.resize(room), stops.resize(room);
    int32_t *own_starts = starts.data() + used, *own_stops = stops.data() + used;
    int64_t count = 0;
    auto keep = [&](int64_t start, int64_t stop) LOOP {
      own_starts[count] = static_cast<int32_t>(start), own_stops[count++] = static_cast<int32_t>(stop);
    };
    require(read_spans(text, keep) >= 0);
    std::fill_n(own_starts + count, kBlock, static_cast<int32_t>(kMaxPixels)),
        std::fill_n(own_stops + count, kBlock, 0);
    mask.first_run = used, mask.runs = count;
    used += count + kBlock;
  }
};

// The pixels in both masks, given that none lies before the `position`.
//
// A run is done with once it ends before the other mask's next one starts. Mostly both have one run in a column, so
// both are done with at every step, and a block of such steps is taken at once.
IN_LOOP int32_t shared_by(Runs ours, Runs theirs, int64_t position) {
  auto shared = [&](int64_t one, int64_t other) LOOP {
    return std::max(std::min(ours.stops[one], theirs.stops[other]) - std::max(ours.starts[one], theirs.starts[other]),
                    0);
  };
  int64_t here = ours.first_after(position), there = theirs.first_after(position);
  int32_t pixels = 0;
  while (here < ours.size && there < theirs.size) {
    int32_t in_block = 0, room = 0;  // which is negative if any run reaches into the other mask's next
    KEEP_LOOP for (int step = 0; step < kBlock; ++step) {
      in_block += shared(here + step, there + step);
      room |= (theirs.starts[there + step + 1] - ours.stops[here + step]) |
              (ours.starts[here + step + 1] - theirs.stops[there + step]);
    }
    if (room >= 0) {
      pixels += in_block, here += kBlock, there += kBlock;
      continue;
    }
    for (int step = 0; step < kBlock && here < ours.size && there < theirs.size; ++step) {
      pixels += shared(here, there);
      bool ours_done = ours.stops[here] <= theirs.starts[there + 1];
      there += theirs.stops[there] <= ours.starts[here + 1], here += ours_done;
    }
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
    Decoded runs, true_runs;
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
          int32_t& pixels = shared.at(pair++) = 0;
          if (!meet) continue;
          Runs ours = runs.of(mask, found), theirs = true_runs.of(other, truth);
          pixels = vectorised([=]() LOOP { return shared_by(ours, theirs, left * height); });
        }
      }
    }
  });
  return shared.object;
}

const Export<intersect_masks> exported("intersect_masks");

}  // namespace
}  // namespace masks
