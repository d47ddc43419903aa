// The loops of counts.py.

#include <algorithm>
#include <bitset>
#include <cstring>

#include "masks/strings.h"
#include "native/binding.h"
#include "native/threads.h"

namespace masks {
namespace {

constexpr int64_t kPiece = 1 << 22;         // pixels
constexpr int kBlock = 512, kAhead = 6144;  // pixels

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

// Dense masks, through NumPy's array interface. The capsule keeps their memory.
class Dense {
 public:
  int64_t count, pixels;

  Dense(PyObject* array, bool to_write) : capsule(capsule_of(array)) {
    const auto* given = static_cast<const Interface*>(PyCapsule_GetPointer(capsule.get(), nullptr));
    if (!given) throw Raised{};
    int needed = kFortran | (to_write ? kWritable : 0);
    require(given->two == 2 && given->item_size == 1 && (given->flags & needed) == needed);
    require((given->ndim == 2 || given->ndim == 3) && std::max(given->shape[0], given->shape[1]) <= kMaxPixels);
    count = given->ndim == 3 ? given->shape[2] : 1, pixels = int64_t{given->shape[0]} * given->shape[1];
    require(pixels <= kMaxPixels);
    data = static_cast<uint8_t*>(given->data);
  }

  // Calls `job(place, first pixel)` for each mask.
  template <class Job>
  void for_each(Job&& job) const {
    int64_t step = pieces_of(kPiece, pixels + 1), pieces = pieces_of(count, step);
    in_threads(pieces, threads_for(pieces), [&](int64_t piece, int) {
      for (int64_t mask = piece * step; mask < std::min(count, (piece + 1) * step); ++mask) {
        job(static_cast<size_t>(mask), data + mask * pixels);
      }
    });
  }

 private:
  static constexpr int kFortran = 0x2, kWritable = 0x400;
  struct Interface {
    int two, ndim;
    char kind;
    int item_size, flags;
    intptr_t *shape, *strides;
    void* data;
  };

  static Object capsule_of(PyObject* array) {
    static const Name name("__array_struct__");
    static PyObject* ndarray = nullptr;
    if (!ndarray)
      ndarray = Object(PyObject_GetAttrString(Object(PyImport_ImportModule("numpy")).get(), "ndarray")).release();
    require(reinterpret_cast<PyObject*>(Py_TYPE(array)) == ndarray);
    return Object(PyObject_GetAttr(array, name.string));
  }

  Object capsule;
  uint8_t* data;
};

IN_LOOP uint64_t word_at(const uint8_t* bytes) {
  uint64_t word;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

IN_LOOP bool any_of_64(const uint8_t* pixels) {
  uint64_t any = 0;
  for (int word = 0; word < 8; ++word) any |= word_at(pixels + 8 * word);
  return any != 0;
}

IN_LOOP bool any_of_block(const uint8_t* pixels) {
  uint8_t lanes[64];
  for (int lane = 0; lane < 64; ++lane) {
    uint8_t any = 0;
    for (int place = 0; place < kBlock; place += 64) any |= pixels[place + lane];
    lanes[lane] = any;
  }
  return any_of_64(lanes);
}

// A bit for each of 64 pixels, the first one lowest. The product moves the low bits of eight bytes into the highest.
IN_LOOP uint64_t bits_of(const uint8_t* pixels) {
  static const uint8_t order[8] = {0x80, 0x40, 0x20, 0x10, 0x08, 0x04, 0x02, 0x01};
  uint8_t flags[64];
  for (int place = 0; place < 64; ++place) flags[place] = pixels[place] ? 1 : 0;
  uint64_t bits = 0;
  for (int word = 0; word < 8; ++word) bits |= (word_at(flags + 8 * word) * word_at(order) >> 56) << (8 * word);
  return bits;
}

// Most of a mask is far from its object, and is passed over in large blocks.
IN_LOOP void write_mask(Text mask, Writer& writer) {
  uint64_t inside = 0;
  auto write_changes = [&](const uint8_t* pixels, int64_t start) LOOP {
    uint64_t bits = bits_of(pixels);
    for (uint64_t changes = bits ^ (bits << 1 | inside); changes; changes &= changes - 1) {
      writer.change_at(start + static_cast<int64_t>(std::bitset<64>(~changes & (changes - 1)).count()));
    }
    inside = bits >> 63;
  };
  for (int64_t start = 0; start + 64 <= mask.size;) {
    int64_t stop = std::min(start + kBlock, mask.size - mask.size % 64);
#if defined(__GNUC__)
    if (start + kAhead + kBlock <= mask.size) {
      for (int line = 0; line < kBlock; line += 64) __builtin_prefetch(mask.data + start + kAhead + line);
    }
#endif
    if (!inside && stop - start == kBlock && !any_of_block(mask.data + start)) start = stop;
    for (; start < stop; start += 64) {
      if (inside || any_of_64(mask.data + start)) write_changes(mask.data + start, start);
    }
  }
  uint8_t last[64] = {};
  std::copy(mask.end() - mask.size % 64, mask.end(), last);
  write_changes(last, mask.size - mask.size % 64);
  writer.end_at(mask.size);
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

Object compress_masks(PyObject* array) {
  const Dense masks(array, false);
  std::vector<Writer> writers(static_cast<size_t>(masks.count));
  masks.for_each([&](size_t place, const uint8_t* pixels) {
    Writer writer;
    vectorised([&writer, mask = Text{pixels, masks.pixels}]() LOOP { write_mask(mask, writer); });
    writers[place] = std::move(writer);
  });
  Object strings(PyList_New(0));
  for (const Writer& writer : writers) {
    if (PyList_Append(strings.get(), writer.bytes().get()) < 0) throw Raised{};
  }
  return strings;
}

Object paint_masks(PyObject* array, PyObject* counts) {
  const Dense masks(array, true);
  const Texts texts(counts);
  require(static_cast<int64_t>(texts.each.size()) == masks.count);
  std::atomic<bool> fit{true};
  masks.for_each([&, pixels = masks.pixels](size_t place, uint8_t* mask) {
    int64_t total = read_spans(texts.each[place], [=](int64_t start, int64_t stop) LOOP {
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
