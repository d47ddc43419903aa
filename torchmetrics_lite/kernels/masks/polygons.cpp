// The loops of polygons.py, a mask at a time: its crossings are sorted and written as a string while in the cache.
//
// The edges say how often each column is crossed before any crossing is worked out. So each goes straight to its
// column's place, and only the few of one column are left to sort.

#include <cmath>

#include "masks/strings.h"
#include "native/binding.h"
#include "native/threads.h"

namespace masks {
namespace {

constexpr int64_t kPiece = 256;  // masks
constexpr int kFine = 5, kMiddle = kFine / 2;
constexpr double kMaxCoordinate = 1e6;

// A corner on the fine grid, and how many columns have their middle to its left.
struct Corner {
  int32_t x, y, column;
};

IN_LOOP int32_t on_fine_grid(double coordinate) {
  require(std::fabs(coordinate) <= kMaxCoordinate);
  return static_cast<int32_t>(kFine * coordinate + 0.5);
}

// How many pixels of the `limit` have their middle before a fine coordinate.
IN_LOOP int32_t pixels_before(int32_t fine, int32_t limit) {
  return std::min(static_cast<int32_t>(static_cast<uint32_t>(std::max(fine + kMiddle, 0)) / kFine), limit);
}

struct Size {
  int32_t height, width;
};

struct Polygons {
  Span<const double> coordinates;
  Span<const int64_t> point_offsets, polygon_offsets, sizes;
  int64_t masks;

  Polygons(const View& points, const View& of_points, const View& of_polygons, const View& all_sizes)
      : coordinates(points.shaped({-1, 2}).span<const double>()),
        point_offsets(of_points.span<const int64_t>()),
        polygon_offsets(of_polygons.span<const int64_t>()),
        sizes(all_sizes.shaped({-1, 2}).span<const int64_t>()),
        masks(sizes.size / 2) {
    require(polygon_offsets.size == masks + 1);
  }

  Size size(int64_t mask) const {
    int64_t height = sizes[2 * mask], width = sizes[2 * mask + 1];
    require(0 <= std::min(height, width) && std::max(height, width) <= kMaxPixels && height * width <= kMaxPixels);
    return {static_cast<int32_t>(height), static_cast<int32_t>(width)};
  }

  // Calls `visit` with the `corners` of each of a mask's polygons, of which the last is the first again.
  template <class Visit>
  IN_LOOP void outlines(int64_t mask, std::vector<Corner>& corners, Visit&& visit) const {
    int32_t width = size(mask).width;
    for (int64_t polygon = polygon_offsets[mask]; polygon < polygon_offsets[mask + 1]; ++polygon) {
      int64_t start = point_offsets.at(polygon), stop = point_offsets.at(polygon + 1);
      require(0 <= start && start < stop && stop <= coordinates.size / 2);
      corners.resize(static_cast<size_t>(stop - start + 1));
      Corner* corner = corners.data();
      for (int64_t point = start; point < stop; ++point) {
        int32_t x = on_fine_grid(coordinates[2 * point]), y = on_fine_grid(coordinates[2 * point + 1]);
        *corner++ = {x, y, pixels_before(x, width)};
      }
      *corner = corners.front();
      visit();
    }
  }
};

IN_LOOP int64_t crossings_of(const std::vector<Corner>& corners) {
  int64_t count = 0;
  for (size_t edge = 1; edge < corners.size(); ++edge)
    count += std::abs(corners[edge].column - corners[edge - 1].column);
  return count;
}

// Calls `visit(column, fine y)` for each crossing of an edge. The arithmetic is the definition's, step for step.
template <class Visit>
IN_LOOP void cross(Corner from, Corner to, Visit&& visit) {
  int32_t first = std::min(from.column, to.column), stop = std::max(from.column, to.column);
  if (first == stop) return;
  bool steep = std::abs(to.x - from.x) < std::abs(to.y - from.y);
  if (steep ? to.y < from.y : to.x < from.x) std::swap(from, to);
  double x = from.x, y = from.y, dx = to.x - from.x, dy = to.y - from.y, middle = kFine * first + kMiddle;
  if (steep) {
    double slope = dx / dy;
    for (int32_t column = first; column < stop; ++column, middle += kFine) {
      double step = std::rint((middle + 0.5 - x) / slope);
      visit(column, static_cast<int32_t>(y + step) - ((x + slope * step + 0.5 >= middle + 1) == (dx > 0)));
    }
  } else {
    double slope = dy / dx, falls = dy < 0;
    for (int32_t column = first; column < stop; ++column, middle += kFine) {
      visit(column, static_cast<int32_t>(y + slope * (middle - x + falls) + 0.5));
    }
  }
}

// Draws masks, and keeps its buffers from one to the next.
class Rasteriser {
 public:
  // Adds the mask's string to the `text`. Declines unless it has so many `crossings`, which bounds the memory.
  IN_LOOP void draw(const Polygons& polygons, int64_t mask, int64_t crossings, std::vector<uint8_t>& text) {
    Size size = polygons.size(mask);
    int64_t count = 0;
    bounds.clear();
    polygons.outlines(mask, corners, [&]() LOOP {
      int64_t own = crossings_of(corners);
      require(own <= crossings - static_cast<int64_t>(bounds.size()));
      bounds.resize(bounds.size() + static_cast<size_t>(own));
      if (own) find_bounds(size.height, {bounds.data() + bounds.size() - own, own}), ++count;
    });
    require(static_cast<int64_t>(bounds.size()) == crossings);
    if (count > 1) unite();
    bounds.push_back(size.height * size.width);
    write(text);
  }

 private:
  std::vector<Corner> corners;
  std::vector<int32_t> bounds, starts, stops;
  std::vector<int64_t> column_places;
  std::vector<uint8_t> digits;

  // Fills `sorted` with the number of the first pixel below each crossing of the outline.
  IN_LOOP void find_bounds(int32_t height, Span<int32_t> sorted) {
    int32_t left = corners[0].column, right = left;
    for (const Corner& corner : corners) left = std::min(left, corner.column), right = std::max(right, corner.column);
    column_places.assign(static_cast<size_t>(right - left + 1), 0);
    Span<int64_t> places{column_places.data(), right - left + 1};
    for (size_t edge = 1; edge < corners.size(); ++edge) {
      ++places[std::min(corners[edge - 1].column, corners[edge].column) - left];
      --places[std::max(corners[edge - 1].column, corners[edge].column) - left];
    }
    int64_t in_column = 0, before = 0;
    for (int64_t& place : places) in_column += place, place = before, before += in_column;
    for (size_t edge = 1; edge < corners.size(); ++edge) {
      cross(corners[edge - 1], corners[edge], [&](int32_t column, int32_t fine_y) LOOP {
        sorted.at(places[column - left]++) = column * height + pixels_before(fine_y, height);
      });
    }
    int32_t* first = sorted.data;
    for (int64_t stop : places) {
      if (sorted.data + stop - first == 2) {
        int32_t one = first[0], other = first[1];
        first[0] = std::min(one, other), first[1] = std::max(one, other);
      } else {
        std::sort(first, sorted.data + stop);
      }
      first = sorted.data + stop;
    }
  }

  // A union stays the same if its starts and its ends are sorted apart. Then a span overlaps only those before.
  void unite() {
    starts.clear(), stops.clear();
    for (size_t place = 0; place < bounds.size(); ++place) (place % 2 ? stops : starts).push_back(bounds[place]);
    std::stable_sort(starts.begin(), starts.end()), std::stable_sort(stops.begin(), stops.end());
    for (size_t span = 0; span < stops.size(); ++span) {
      bounds[2 * span] = std::max(starts[span], span ? stops[span - 1] : 0), bounds[2 * span + 1] = stops[span];
    }
  }

  IN_LOOP void write(std::vector<uint8_t>& text) {
    digits.resize(std::max(digits.size(), kMaxDigits * bounds.size()));
    uint8_t* place = write_number(bounds[0], digits.data());
    int64_t previous = 0, before_previous = 0;
    for (const int32_t *bound = bounds.data() + 1, *end = bounds.data() + bounds.size(); bound != end; ++bound) {
      int64_t run = bound[0] - bound[-1];
      place = write_number(run - before_previous, place);
      before_previous = previous, previous = run;
    }
    text.insert(text.end(), digits.data(), place);
  }
};

Object count_crossings(const View& points, const View& point_offsets, const View& polygon_offsets, const View& sizes) {
  const Polygons polygons(points, point_offsets, polygon_offsets, sizes);
  auto counts = make_tensor<int64_t>({polygons.masks});
  int64_t piece_size = 16 * kPiece, pieces = pieces_of(polygons.masks, piece_size);
  in_threads(pieces, threads_for(pieces), [&](int64_t piece, int) {
    std::vector<Corner> corners;
    for (int64_t mask = piece * piece_size; mask < std::min(polygons.masks, (piece + 1) * piece_size); ++mask) {
      counts[mask] = 0;
      polygons.outlines(mask, corners, [&]() LOOP { counts[mask] += crossings_of(corners); });
    }
  });
  return counts.object;
}

Object rasterise(const View& all_crossings, const View& points, const View& point_offsets, const View& polygon_offsets,
                 const View& sizes) {
  const Polygons polygons(points, point_offsets, polygon_offsets, sizes);
  auto crossings = all_crossings.shaped({polygons.masks}).span<const int64_t>();
  auto offsets = make_tensor<int64_t>({polygons.masks + 1});
  int64_t pieces = pieces_of(polygons.masks, kPiece);
  std::vector<std::vector<uint8_t>> texts(static_cast<size_t>(pieces));
  in_threads(pieces, threads_for(pieces), [&](int64_t piece, int) {
    Rasteriser rasteriser;
    std::vector<uint8_t> text;
    for (int64_t mask = piece * kPiece; mask < std::min(polygons.masks, (piece + 1) * kPiece); ++mask) {
      size_t before = text.size();
      require(crossings[mask] >= 0);
      vectorised([&]() LOOP { rasteriser.draw(polygons, mask, crossings[mask], text); });
      offsets[mask + 1] = static_cast<int64_t>(text.size() - before);
    }
    texts[static_cast<size_t>(piece)] = text;  // a copy has no spare room
  });
  offsets[0] = 0;
  for (int64_t mask = 0; mask < polygons.masks; ++mask) offsets[mask + 1] += offsets[mask];
  auto joined = make_tensor<uint8_t>({offsets[polygons.masks]});
  uint8_t* place = joined.data;
  for (const std::vector<uint8_t>& text : texts) place = std::copy(text.begin(), text.end(), place);
  return tuple({joined.object, offsets.object});
}

const Export<count_crossings> exported_count("count_crossings");
const Export<rasterise> exported_rasterise("rasterise");

}  // namespace
}  // namespace masks
