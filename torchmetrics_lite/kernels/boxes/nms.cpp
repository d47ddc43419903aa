// The loop of nms.py: each candidate, best first, is tested against the boxes kept so far in its class.

#include <array>
#include <cmath>
#include <functional>

#include "geometry.h"
#include "native/binding.h"
#include "order.h"

namespace {

constexpr int64_t kBlock = 1024;
constexpr int64_t kManyCandidates = 1 << 11;

// One image. Its candidates are the elements of `scores`, in the order of `flatten`.
struct Image {
  View boxes, scores;
  std::optional<View> labels;
  int64_t classes;
  int64_t sharing;  // how many candidates have one box
};

struct Options {
  double iou_threshold, score_threshold;
  int64_t limit;
};

// As `first_cuts`.
double first_cut(const View& scores, const Options& options) {
  constexpr int64_t kStride = 61;
  int64_t rank = 20 * options.limit / kStride + 4;
  if (scores.size < 4 * kStride * rank) return options.score_threshold;
  std::vector<double> sample;
  for (int64_t index = 0; index < scores.size; index += kStride) {
    double buffer, score = *scores.read(index, 1, &buffer);
    if (score > options.score_threshold) sample.push_back(score);
  }
  if (length(sample) < rank) return options.score_threshold;
  std::nth_element(sample.begin(), sample.begin() + (rank - 1), sample.end(), std::greater<>());
  return sample[rank - 1];
}

// The candidates that reach the cut, best first. A NaN score declines.
template <class T>
std::vector<Entry> ranked(const View& scores, T cut) {
  std::vector<Entry> entries;
  entries.reserve(static_cast<size_t>(std::min(scores.size, kRowsOfPiece)));
  T buffer[kBlock];
  for (int64_t start = 0; start < scores.size; start += kBlock) {
    int64_t count = std::min(kBlock, scores.size - start);
    const T* values = scores.read(start, count, buffer);
    vectorised([&]() LOOP {
      for (int64_t low = 0; low < count; low += kLanes) {
        if (low + kLanes <= count) {  // nearly all of a detector's raw scores are below the cut
          int below = 0;
          KEEP_LOOP for (int lane = 0; lane < kLanes; ++lane) below += values[low + lane] < cut;
          if (below == kLanes) continue;
        }
        for (int64_t index = low; index < std::min(low + kLanes, count); ++index) {
          if (values[index] < cut) continue;
          require(values[index] == values[index]);
          entries.push_back(entry_of(falling_key(values[index]), start + index));
        }
      }
    });
  }
  Span<Entry> all{entries.data(), length(entries)};
  sort_entries(all);
  if constexpr (std::is_same_v<T, double>) break_ties(all, [&](int64_t row) { return *scores.read(row, 1, buffer); });
  return entries;
}

// The places in `ranking`, each under the key of its class, by class and then best first.
Scratch<Entry> by_class(const Image& image, const std::vector<Entry>& ranking) {
  Scratch<Entry> entries(length(ranking));
  uint32_t classes = static_cast<uint32_t>(image.classes);
  if (!image.labels) {
    for (int64_t place = 0; place < entries.size; ++place)
      entries[place] = entry_of(classes == 1 ? 0 : static_cast<uint32_t>(ranking[place]) % classes, place);
  } else {
    Column<int64_t> labels(*image.labels);
    uint64_t differing = 0;
    for (int64_t label : labels) differing |= static_cast<uint64_t>(label ^ labels[0]);
    std::vector<int64_t> known;  // only where the lower halves of the labels may not tell them apart
    if (differing >> 32) known.assign(labels.begin(), labels.end());
    std::sort(known.begin(), known.end());
    for (int64_t place = 0; place < entries.size; ++place) {
      uint32_t candidate = static_cast<uint32_t>(ranking[place]);
      int64_t label = labels.at(classes == 1 ? candidate : candidate / classes);
      if (!known.empty()) label = std::lower_bound(known.begin(), known.end(), label) - known.begin();
      entries[place] = entry_of(static_cast<uint64_t>(label), place);
    }
  }
  sort_entries(entries);
  return entries;
}

// Boxes that are tested at once, with no branch. A lane that is not yet filled holds a point, which overlaps nothing.
template <class T>
class Strip {
 public:
  void clear() { blocks.clear(), count = 0; }
  IN_LOOP void add(const Box<T>& box) {
    if (count % kLanes == 0) blocks.emplace_back();
    BoxColumns<T>{blocks.back().data(), kLanes}.set(count++ % kLanes, box);
  }
  IN_LOOP bool strikes(const Box<T>& box, T threshold) {
    for (auto& block : blocks) {
      BoxColumns<T> kept{block.data(), kLanes};
      int struck = 0;
      KEEP_LOOP for (int lane = 0; lane < kLanes; ++lane) struck |= box.iou(kept[lane]) > threshold ? -1 : 0;
      if (struck) return true;
    }
    return false;
  }

 private:
  std::vector<std::array<T, 5 * kLanes>> blocks;
  int64_t count = 0;
};

// The kept boxes of a class. If it is large, each is listed in all the vertical strips of the image that it touches.
//
// An IoU above the threshold takes more than that share of a candidate's width. So whatever strikes a candidate touches
// what is left of it when a little less than that share is cut from either side, and only those strips are searched.
template <class T>
class Kept {
 public:
  Kept(Span<const T> all, T iou_threshold)
      : corners(all), threshold(iou_threshold), margin(lesser(T(0.99) * threshold, T(0.49))) {}

  void start_class(int64_t candidates) {
    for (int strip = 0; strip <= last; ++strip) strips[strip].clear();
    last = candidates < 512 ? 0 : kStrips - 1;
    if (!last || scale != 0) return;
    T right = left = corners[0];
    for (int64_t x = 0; x < corners.size; x += 2) left = lesser(left, corners[x]), right = greater(right, corners[x]);
    scale = kStrips / (right - left + std::numeric_limits<T>::epsilon()) + std::numeric_limits<T>::min();
  }
  IN_LOOP bool add_unless_struck(const Box<T>& box) {
    bool precise = box.area * margin > std::numeric_limits<T>::min() * T(0x1p30);  // or its IoU may be rounded far up
    T cut = precise ? margin * (box.x2 - box.x1) : 0;
    for (int strip = strip_of(box.x1 + cut), end = strip_of(box.x2 - cut); strip <= end; ++strip) {
      if (strips[strip].strikes(box, threshold)) return false;
    }
    for (int strip = strip_of(box.x1), end = strip_of(box.x2); strip <= end; ++strip) strips[strip].add(box);
    return true;
  }

 private:
  static constexpr int kStrips = 16;

  IN_LOOP int strip_of(T x) const {
    return last ? static_cast<int>(lesser(greater((x - left) * scale, T{0}), T(last))) : 0;
  }

  Span<const T> corners;
  T threshold, margin, left = 0, scale = 0;
  Strip<T> strips[kStrips];
  int last = 0;
};

template <class T>
std::vector<int64_t> survivors_among(const std::vector<Entry>& ranking, const Image& image, Span<const T> corners,
                                     const Options& options) {
  Scratch<Entry> entries = by_class(image, ranking);
  Scratch<uint8_t> survives(entries.size, 0);
  Kept<T> kept(corners, static_cast<T>(options.iou_threshold));
  vectorised([&]() LOOP {
    constexpr int64_t kAhead = 64;
    Box<T> boxes[kAhead];  // fetched ahead of their tests, so that the waits for memory overlap
    for (int64_t place = 0, class_end = 0, count = 0; place < entries.size; ++place) {
      for (int64_t ahead = 0; place % kAhead == 0 && ahead < std::min(kAhead, entries.size - place); ++ahead) {
        int64_t candidate = row_of(ranking[row_of(entries[place + ahead])]);
        boxes[ahead] = Box<T>::at(&corners.at(4 * (image.sharing == 1 ? candidate : candidate / image.sharing)));
      }
      if (place == class_end) {
        while (class_end < entries.size && key_of(entries[class_end]) == key_of(entries[place])) ++class_end;
        kept.start_class(class_end - place), count = 0;
      }
      if (count < options.limit && kept.add_unless_struck(boxes[place % kAhead]))
        survives[row_of(entries[place])] = 1, ++count;
    }
  });
  std::vector<int64_t> survivors(static_cast<size_t>(std::min(options.limit, entries.size)));
  int64_t count = 0;
  for (int64_t place = 0; place < entries.size && count < length(survivors); count += survives[place++])
    survivors[count] = row_of(ranking[place]);
  survivors.resize(static_cast<size_t>(count));
  return survivors;
}

// A box that is not finite declines.
std::vector<int64_t> survivors_of(const Image& image, Options options) {
  require(image.scores.size <= kMostRows && options.iou_threshold >= 0 && !std::isnan(options.score_threshold));
  options.limit = std::min(options.limit, image.scores.size);
  return as_floats(image.boxes, [&](auto zero) {
    using T = decltype(zero);
    Column<T> corners(image.boxes);
    require(vectorised([&]() LOOP {
      int finite = 1;
      for (T corner : corners) finite &= std::abs(corner) <= std::numeric_limits<T>::max();
      return finite;
    }));
    for (double cut = first_cut(image.scores, options);; cut = options.score_threshold) {
      auto ranking =
          as_floats(image.scores, [&](auto score) { return ranked(image.scores, static_cast<decltype(score)>(cut)); });
      std::vector<int64_t> survivors = survivors_among<T>(ranking, image, corners, options);
      if (length(survivors) == options.limit || cut == options.score_threshold) return survivors;
    }
  });
}

Object suppress(const View& boxes, const View& scores, const std::optional<View>& labels, double iou_threshold,
                double score_threshold, int64_t limit) {
  int64_t images = scores.shaped({-1, -1, -1}).shape[0], rows = scores.shape[1], classes = scores.shape[2];
  int64_t per_row = boxes.shaped({images, rows, -1, 4}).shape[2];
  require(classes > 0 && (per_row == 1 || per_row == classes) && limit >= 0);
  if (labels) labels->shaped({images, rows});
  Made<int64_t> kept = make_tensor<int64_t>({images, limit}), counts = make_tensor<int64_t>({images});
  {
    WithoutGil others_run(images == 1 && scores.size > kManyCandidates);
    in_threads(images, threads_for(std::min(images, scores.size / kManyCandidates)), [&](int64_t index, int) {
      Image image{boxes.select(0, index), scores.select(0, index), std::nullopt, classes, classes / per_row};
      if (labels) image.labels = labels->select(0, index);
      std::vector<int64_t> survivors = survivors_of(image, {iou_threshold, score_threshold, limit});
      Span<int64_t> row = kept.slice(index * limit, (index + 1) * limit);
      std::fill(std::copy(survivors.begin(), survivors.end(), row.begin()), row.end(), -1);
      counts[index] = length(survivors);
    });
  }
  return tuple({kept.object, counts.object});
}

// The result of `nms` or `batched_nms`, from the arguments as a user gives them.
Object suppress_one_image(const View& boxes, const View& scores, const std::optional<View>& labels,
                          double iou_threshold, std::optional<double> score_threshold, PyObject* max_detections) {
  int64_t rows = boxes.shaped({-1, 4}).shape[0];
  int64_t limit = argument<std::optional<int64_t>>(max_detections).value_or(rows);
  require(boxes.type != Type::Bool && iou_threshold <= 1 && limit >= 0 && !PyBool_Check(max_detections));
  Image image{boxes, scores.shaped({rows}), labels, 1, 1};
  if (labels) labels->shaped({rows});
  std::vector<int64_t> survivors;
  {
    WithoutGil others_run(rows > kManyCandidates);
    survivors = survivors_of(image, {iou_threshold, score_threshold.value_or(-HUGE_VAL), limit});
  }
  return tensor_of(survivors);
}

const Export<suppress> exported_suppress("suppress");
const Export<suppress_one_image> exported_suppress_one_image("suppress_one_image");

}  // namespace
