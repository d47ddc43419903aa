// The loops of counts.py.

#include <algorithm>
#include <cstring>

#include "masks/strings.h"
#include "native/binding.h"
#include "native/threads.h"

namespace masks {
namespace {

constexpr int64_t kPiece = 1 << 22;  // pixels

// Writes one string, from the rising places where its mask changes between outside and inside.
class Writer {
 public:
  IN_LOOP void change_at(int64_t place) {
    if (text.size() < used + kMaxDigits) text.resize(2 * text.size() + 1024);
    int64_t run = place - last;
    used = static_cast<size_t>(write_number(runs > 2 ? run - before_previous : run, text.data() + used) - text.data());
    before_previous = previous, previous = run, last = place, ++runs;
  }

  void end_at(int64_t pixels) {
    if (last < pixels || !runs) change_at(pixels);
  }

  Object bytes() const {
    return Object(PyBytes_FromStringAndSize(reinterpret_cast<const char*>(text.data()), static_cast<Py_ssize_t>(used)));
  }

 private:
  std::vector<uint8_t> text;
  size_t used = 0;
  int64_t runs = 0, last = 0, previous = 0, before_previous = 0;
};

// The first place from `start` on whose pixel is not 0, or else the end.
IN_LOOP int64_t next_inside(Text mask, int64_t start) {
  auto word_at = [&](int64_t place) LOOP {
    uint64_t word;
    std::memcpy(&word, mask.data + place, sizeof word);
    return word;
  };
  for (; start + 64 <= mask.size; start += 64) {
    uint64_t any = 0;
    for (int word = 0; word < 8; ++word) any |= word_at(start + 8 * word);
    if (any) break;
  }
  while (start + 8 <= mask.size && !word_at(start)) start += 8;
  while (start < mask.size && !mask[start]) ++start;
  return start;
}

IN_LOOP int64_t next_outside(Text mask, int64_t start) {
  const void* zero = std::memchr(mask.data + start, 0, static_cast<size_t>(mask.size - start));
  return zero ? static_cast<const uint8_t*>(zero) - mask.data : mask.size;
}

// Calls `job(row)` for each of the `masks`.
template <class Job>
void for_each_mask(const View& masks, Job&& job) {
  int64_t rows = masks.shape[0], step = pieces_of(kPiece, masks.shape[1] + 1), pieces = pieces_of(rows, step);
  in_threads(pieces, threads_for(pieces), [&](int64_t piece, int) {
    for (int64_t row = piece * step; row < std::min(rows, (piece + 1) * step); ++row) job(row);
  });
}

// The strings in a list. They are held, since another thread may change the list.
struct Texts {
  std::vector<Object> held;
  std::vector<Text> each;

  explicit Texts(PyObject* list) {
    require(PyList_CheckExact(list));
    for (Py_ssize_t place = 0; place < PyList_Size(list); ++place) {
      held.push_back(Object::borrowed(PyList_GetItem(list, place)));
      auto text = argument<std::string_view>(held.back().get());
      each.push_back({reinterpret_cast<const uint8_t*>(text.data()), static_cast<int64_t>(text.size())});
    }
  }
};

Object compress_masks(const View& masks) {
  Text all = masks.shaped({-1, -1}).span<const uint8_t>();
  int64_t pixels = masks.shape[1];
  require(pixels <= kMaxPixels);
  std::vector<Writer> writers(static_cast<size_t>(masks.shape[0]));
  for_each_mask(masks, [&](int64_t row) {
    Text mask = all.slice(row * pixels, (row + 1) * pixels);
    Writer writer;
    vectorised([mask, &writer]() LOOP {
      for (int64_t place = next_inside(mask, 0); place < mask.size; place = next_inside(mask, place)) {
        writer.change_at(place);
        writer.change_at(place = next_outside(mask, place + 1));
      }
    });
    writer.end_at(pixels);
    writers[static_cast<size_t>(row)] = std::move(writer);
  });
  Object strings(PyList_New(0));
  for (const Writer& writer : writers) {
    if (PyList_Append(strings.get(), writer.bytes().get()) < 0) throw Raised{};
  }
  return strings;
}

Object paint_masks(const View& masks, PyObject* counts) {
  const Texts texts(counts);
  auto all = masks.shaped({static_cast<int64_t>(texts.each.size()), -1}).span<uint8_t>();
  int64_t pixels = masks.shape[1];
  std::atomic<bool> fit{true};
  for_each_mask(masks, [&](int64_t row) {
    uint8_t* mask = all.slice(row * pixels, (row + 1) * pixels).data;
    int64_t total = read_spans(texts.each[static_cast<size_t>(row)], [=](int64_t start, int64_t stop) LOOP {
      if (stop <= pixels) std::fill(mask + start, mask + stop, uint8_t{1});
    });
    if (total != pixels) fit = false;
  });
  return boolean(fit);
}

Object combine_masks(PyObject* counts, int64_t pixels, int64_t least) {
  require(0 <= pixels && pixels <= kMaxPixels && least > 0);
  const Texts texts(counts);
  std::vector<int64_t> starts, stops;
  for (Text text : texts.each) {
    auto keep = [&](int64_t start, int64_t stop) LOOP { starts.push_back(start), stops.push_back(stop); };
    if (read_spans(text, keep) != pixels) return none();
  }
  if (texts.each.size() > 1)
    std::stable_sort(starts.begin(), starts.end()), std::stable_sort(stops.begin(), stops.end());
  Writer writer;
  bool inside = false;
  for (size_t started = 0, stopped = 0; stopped < stops.size();) {
    int64_t place = started < starts.size() ? std::min(starts[started], stops[stopped]) : stops[stopped];
    while (started < starts.size() && starts[started] == place) ++started;
    while (stopped < stops.size() && stops[stopped] == place) ++stopped;
    if (inside != (static_cast<int64_t>(started - stopped) >= least)) writer.change_at(place), inside = !inside;
  }
  writer.end_at(pixels);
  return writer.bytes();
}

const Export<compress_masks> exported_compress("compress_masks");
const Export<paint_masks> exported_paint("paint_masks");
const Export<combine_masks> exported_combine("combine_masks");

}  // namespace
}  // namespace masks
