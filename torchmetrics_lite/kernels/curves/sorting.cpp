// The loops of sorting.py.

#include <limits>

#include "curves/radix.h"
#include "native/binding.h"
#include "native/threads.h"

namespace {

constexpr int64_t kPiece = 1 << 15;  // scores that are worth a thread

// Calls `job(index, thread)` for `count` jobs of about `cost` scores each, on at most so many `threads`.
template <class Job>
void each_job(int64_t count, int64_t cost, int threads, Job&& job) {
  int64_t together = pieces_of(kPiece, std::max<int64_t>(cost, 1)), pieces = pieces_of(count, together);
  WithoutGil others_run(pieces == 1 && cost > kPiece);  // with more, `in_threads` sees to that
  in_threads(pieces, static_cast<int>(std::min<int64_t>(pieces, threads)), [&](int64_t piece, int thread) {
    for (int64_t index = piece * together; index < std::min(count, (piece + 1) * together); ++index) job(index, thread);
  });
}

// Puts the keys of label 1 at the front of `keys` and those of label 0 at its back, and counts both.
template <class Key>
void split(const Key* bits, const int8_t* labels, int64_t size, Key* keys, int64_t* counts) {
  vectorised([=]() LOOP {
    int64_t front = 0, back = size;
    for (int64_t at = 0; at < size; at += kLanes) {
      int64_t count = std::min<int64_t>(kLanes, size - at);
      uint64_t words[2] = {1, 1};
      static_assert(sizeof words == kLanes);
      if (count == kLanes) std::memcpy(words, labels + at, kLanes);
      if (!(words[0] | words[1])) {  // among many classes, nearly all scores are negatives
        Key block[kLanes];
        for (int lane = 0; lane < kLanes; ++lane) block[lane] = key_of_bits(bits[at + lane]);
        std::copy_n(block, kLanes, keys + (back -= kLanes));
        continue;
      }
      for (int64_t index = at; index < at + count; ++index) {  // to both ends, since a branch would be mispredicted
        int label = labels[index];
        keys[front] = keys[back - 1] = key_of_bits(bits[index]);
        front += label == 1, back -= label == 0;
      }
    }
    counts[0] = front, counts[1] = size - back;
  });
}

template <class T>
Object sorted_apart(PyObject* given, const View& scores, Span<const int8_t> labels, bool scratch) {
  using Key = KeyOf<T>;
  int64_t rows = scores.shape[0], size = scores.shape[1];
  Span<T> values = scores.span<T>();
  Made<T> out = scratch ? Made<T>{values, Object::borrowed(given)} : make_tensor<T>({rows, size});
  Key *bits = reinterpret_cast<Key*>(values.data), *sorted = reinterpret_cast<Key*>(out.data);
  Made<int64_t> counts = make_array<int64_t>({rows, 2});
  int threads = threads_for(std::min(2 * rows, scores.size / kPiece));
  bool by_rows = rows >= threads;  // or else there is room for every row, and its two sides share that
  Room<Key> rooms((by_rows ? threads : rows) * size);

  // The keys are sorted in the room, with the result's memory to spare, and come back as floats.
  auto split_row = [&](int64_t row, Key* room) {
    split(bits + row * size, labels.data + row * size, size, room, counts.data + 2 * row);
  };
  auto sort_side = [&](int64_t row, int64_t side, Key* room) {
    int64_t count = counts[2 * row + side], start = side ? size - count : 0;
    Key *keys = room + start, *own = sorted + row * size + start;
    radix_sort(keys, own, count);
    vectorised([=]() LOOP {
      for (int64_t index = 0; index < count; ++index) own[index] = bits_of_key(keys[index]);
    });
  };
  if (by_rows) {
    each_job(rows, size, threads, [&](int64_t row, int thread) {
      Key* room = rooms.data() + thread * size;
      split_row(row, room), sort_side(row, 0, room), sort_side(row, 1, room);
    });
  } else {
    each_job(rows, size, threads, [&](int64_t row, int) { split_row(row, rooms.data() + row * size); });
    each_job(2 * rows, size, threads,
             [&](int64_t job, int) { sort_side(job / 2, job % 2, rooms.data() + job / 2 * size); });
  }
  return tuple({out.object, counts.object});
}

// `(sorted, counts)`: each row begins with its `counts[row, 0]` positives, and ends with its `counts[row, 1]`
// negatives.
Object sort_apart(PyObject* given, const View& labels, bool scratch) {
  View scores(given);
  require(scores.shaped({-1, -1}).same_shape(labels) && scores.size > 0 && scores.shape[1] <= kMostSorted);
  return as_floats(scores, [&](auto zero) {
    return sorted_apart<decltype(zero)>(given, scores, labels.span<const int8_t>(), scratch);
  });
}

// The first index from `start` on whose value is not `before`. Its steps double, so one that is near is found soon.
template <class T, class Before>
int64_t gallop(Span<const T> values, int64_t start, Before before) {
  int64_t step = 1;
  for (; step <= values.size - start && before(values[start + step - 1]); step *= 2) start += step;
  while (step /= 2) start += step <= values.size - start && before(values[start + step - 1]) ? step : 0;
  return start;
}

// A few sorted needles mostly fall within a short stretch of the haystack. Each of that is compared with all at once.
template <class T>
IN_LOOP void rank_needles(Span<const T> hay, Span<const T> needles, int64_t* less, int64_t* up_to) {
  using Count = std::make_signed_t<KeyOf<T>>;
  constexpr int64_t kStretch = 256;
  for (int64_t at = 0, start = 0; at < needles.size; at += kLanes) {
    int64_t stop = std::min(at + kLanes, needles.size), end = std::min(start + kStretch, hay.size);
    if (stop - at == kLanes && (end == hay.size || hay[end] > needles[stop - 1])) {
      T own[kLanes];
      Count below[kLanes] = {}, reached[kLanes] = {};
      std::copy_n(needles.data + at, kLanes, own);
      for (int64_t index = start; index < end && hay[index] <= own[kLanes - 1]; ++index) {
        T value = hay[index];
        KEEP_LOOP for (int lane = 0; lane < kLanes; ++lane) {
          below[lane] += value < own[lane];
          reached[lane] += value <= own[lane];
        }
      }
      for (int lane = 0; lane < kLanes; ++lane)
        less[at + lane] = start + below[lane], up_to[at + lane] = start + reached[lane];
      start += below[kLanes - 1];
      continue;
    }
    for (int64_t index = at; index < stop; ++index) {
      T needle = needles[index];
      bool repeated = index && needle == needles[index - 1];
      less[index] = start = gallop(hay, start, [=](T value) { return value < needle; });
      up_to[index] = repeated ? up_to[index - 1] : gallop(hay, start, [=](T value) { return value <= needle; });
    }
  }
}

Object rank_in(const View& haystack, const View& needles) {
  return as_floats(haystack, [&](auto zero) {
    using T = const decltype(zero);
    Span<T> hay = haystack.shaped({-1}).span<T>(), keys = needles.shaped({-1}).span<T>();
    Made<int64_t> less = make_tensor<int64_t>({keys.size}), up_to = make_tensor<int64_t>({keys.size});
    int64_t piece = 4 * kPiece, pieces = pieces_of(keys.size, piece);
    in_threads(pieces, threads_for(pieces), [&](int64_t index, int) {
      Span<T> own = keys.slice(index * piece, std::min(keys.size, (index + 1) * piece));
      vectorised([&]() LOOP { rank_needles(hay, own, less.data + index * piece, up_to.data + index * piece); });
    });
    return tuple({less.object, up_to.object});
  });
}

// `(levels, cuts, positives below, negatives below)`, by one merge. The tensors have room for a level for each score.
Object levels_of(const View& negatives, const View& positives) {
  return as_floats(negatives, [&](auto zero) {
    using T = decltype(zero);
    Span<const T> negative = negatives.shaped({-1}).span<const T>(), positive = positives.shaped({-1}).span<const T>();
    Shape most{negative.size + positive.size};
    Made<T> cuts = make_tensor<T>(most);
    Made<int64_t> positives_below = make_tensor<int64_t>(most), negatives_below = make_tensor<int64_t>(most);
    int64_t levels = 0, hits = 0, misses = 0;
    {
      WithoutGil others_run(cuts.size > kPiece);
      T last = std::numeric_limits<T>::quiet_NaN();
      auto note = [&](T score) {  // a repeated score is written too, and then overwritten
        cuts[levels] = score, positives_below[levels] = hits, negatives_below[levels] = misses;
        levels += score != last, last = score;
      };
      while (hits < positive.size && misses < negative.size) {
        T hit = positive[hits], miss = negative[misses];
        note(std::min(miss, hit));
        bool lower = hit < miss;
        hits += lower, misses += !lower;
      }
      for (; hits < positive.size; ++hits) note(positive[hits]);
      for (; misses < negative.size; ++misses) note(negative[misses]);
    }
    return tuple({integer(levels), cuts.object, positives_below.object, negatives_below.object});
  });
}

// It declines NaN, which torch puts last whatever its sign.
Object ascending(const View& given) {
  return as_floats(given, [&](auto zero) {
    using T = decltype(zero);
    Span<const T> values = given.shaped({-1}).span<const T>();
    require(values.size <= kMostSorted && std::all_of(values.begin(), values.end(), [](T x) { return x == x; }));
    Made<T> out = make_tensor<T>({values.size});
    Room<KeyOf<T>> spare(values.size);
    auto* keys = reinterpret_cast<KeyOf<T>*>(out.data);
    if (values.size) std::memcpy(keys, values.data, static_cast<size_t>(values.size) * sizeof(T));
    WithoutGil others_run(values.size > kPiece);
    std::transform(keys, keys + values.size, keys, [](auto bits) { return key_of_bits(bits); });
    radix_sort(keys, spare.data(), values.size);
    std::transform(keys, keys + values.size, keys, [](auto key) { return bits_of_key(key); });
    return std::move(out.object);
  });
}

const Export<sort_apart> exported_sort_apart("sort_apart");
const Export<rank_in> exported_rank_in("rank_in");
const Export<levels_of> exported_levels_of("levels_of");
const Export<ascending> exported_ascending("ascending");

}  // namespace
