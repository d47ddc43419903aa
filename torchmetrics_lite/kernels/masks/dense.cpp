// The loop of dense.py. Masks become bits, so that an intersection is an AND and a count of bits.
//
// The order of the bits does not matter while all masks have the same one, so it is the one that vectors make fastest.
// An object covers few rows, so a tile of a mask is mostly empty, and is then left out.

#include <bitset>
#include <cstring>

#include "native/binding.h"
#include "native/threads.h"
#include "native/vectors.h"

namespace {

constexpr int64_t kGroup = 256;  // pixels, which become `kGroup / 8` bytes together
constexpr int64_t kTile = 256 * kGroup;
constexpr int64_t kPiece = 1 << 21;  // pixels of all masks

IN_LOOP int32_t count_bits(uint64_t word) { return static_cast<int32_t>(std::bitset<64>(word).count()); }

// The words of one mask in a tile. Those outside of `first` to `stop` are 0.
struct Bits {
  uint64_t* words;
  int64_t first, stop;
  int32_t area;

  IN_LOOP void pack(const uint8_t* pixels, int64_t place) {
    uint8_t bytes[kGroup / 8];
    for (int byte = 0; byte < kGroup / 8; ++byte) {
      uint8_t packed = 0;
      for (int bit = 0; bit < 8; ++bit) packed |= pixels[bit * (kGroup / 8) + byte] ? 1 << bit : 0;
      bytes[byte] = packed;
    }
    std::memcpy(words + place, bytes, sizeof bytes);
  }

  void read(const uint8_t* pixels, int64_t count) {
    vectorised([&]() LOOP {
      int64_t whole = count / kGroup;
      for (int64_t group = 0; group < whole; ++group) pack(pixels + group * kGroup, group * (kGroup / 64));
      if (count % kGroup) {
        uint8_t padded[kGroup] = {};
        std::memcpy(padded, pixels + whole * kGroup, static_cast<size_t>(count % kGroup));
        pack(padded, whole * (kGroup / 64));
      }
      int64_t from = 0, to = pieces_of(count, kGroup) * (kGroup / 64);
      while (from < to && !(words[from] | words[from + 1] | words[from + 2] | words[from + 3])) from += 4;
      while (from < to && !words[to - 1]) --to;
      int32_t set = 0;
      for (int64_t word = from; word < to; ++word) set += count_bits(words[word]);
      first = from, stop = to, area = set;
    });
  }
};

// So many pixels of a mask from `start` on, as bytes that are 0 where it is.
const uint8_t* bytes_of(const View& masks, int64_t row, int64_t start, int64_t count, std::vector<uint8_t>& buffer) {
  if (masks.item_size() == 1 && masks.stride[1] == 1) {
    return reinterpret_cast<const uint8_t*>(masks.data) + row * masks.stride[0] + start;
  }
  buffer.resize(static_cast<size_t>(count));
  as_floats(masks, [&](auto zero) {
    decltype(zero) block[kGroup];
    for (int64_t at = 0; at < count; at += kGroup) {
      int64_t size = std::min(kGroup, count - at);
      const auto* values = masks.read(row * masks.shape[1] + start + at, size, block);
      std::transform(values, values + size, buffer.data() + at, [](auto value) { return value != 0; });
    }
  });
  return buffer.data();
}

// What one thread has counted: the pixels of each pair, then of each true mask, then of each detection.
using Counts = std::vector<int32_t>;

void count_tiles(const View& found, const View& truth, int64_t start, int64_t stop, Counts& counts) {
  int64_t rows = found.shape[0], columns = truth.shape[0];
  int64_t words = pieces_of(std::min(kTile, stop - start), kGroup) * (kGroup / 64);
  counts.resize(static_cast<size_t>(rows * columns + rows + columns));
  int32_t *shared = counts.data(), *true_areas = shared + rows * columns, *areas = true_areas + columns;
  std::vector<uint64_t> memory(static_cast<size_t>((columns + 1) * words));
  std::vector<Bits> partners(static_cast<size_t>(columns));
  std::vector<uint8_t> buffer;
  for (; start < stop; start += kTile) {
    int64_t count = std::min(kTile, stop - start);
    for (int64_t column = 0; column < columns; ++column) {
      Bits& other = partners[static_cast<size_t>(column)];
      other.words = memory.data() + column * words;
      other.read(bytes_of(truth, column, start, count, buffer), count);
      true_areas[column] += other.area;
    }
    for (int64_t row = 0; row < rows; ++row) {
      Bits mask{memory.data() + columns * words, 0, 0, 0};
      mask.read(bytes_of(found, row, start, count, buffer), count);
      if (!mask.area) continue;
      areas[row] += mask.area;
      vectorised([&]() LOOP {
        int32_t* pair = shared + row * columns;
        for (const Bits& other : partners) {
          int32_t both = 0;
          for (int64_t word = std::max(mask.first, other.first); word < std::min(mask.stop, other.stop); ++word) {
            both += count_bits(mask.words[word] & other.words[word]);
          }
          *pair++ += both;
        }
      });
    }
  }
}

Object count_pixels(const View& found, const View& truth) {
  int64_t rows = found.shaped({-1, -1}).shape[0], pixels = found.shape[1];
  int64_t columns = truth.shaped({-1, pixels}).shape[0];
  require(std::max({rows, columns, pixels}) <= 0x7FFFFFFF);
  auto shared = make_tensor<int32_t>({rows, columns});
  auto areas = make_tensor<int32_t>({rows}), true_areas = make_tensor<int32_t>({columns});

  int64_t piece_size = kTile * pieces_of(kPiece / kTile, rows + columns + 1), pieces = pieces_of(pixels, piece_size);
  std::vector<Counts> counts(static_cast<size_t>(threads_for(pieces)));
  in_threads(pieces, static_cast<int>(counts.size()), [&](int64_t piece, int thread) {
    int64_t start = piece * piece_size;
    count_tiles(found, truth, start, std::min(pixels, start + piece_size), counts[static_cast<size_t>(thread)]);
  });
  size_t place = 0;
  for (Span<int32_t> part : std::initializer_list<Span<int32_t>>{shared, true_areas, areas}) {
    for (int32_t& total : part) {
      total = 0;
      for (const Counts& own : counts) total += own.empty() ? 0 : own[place];
      ++place;
    }
  }
  return tuple({shared.object, areas.object, true_areas.object});
}

const Export<count_pixels> exported("count_pixels");

}  // namespace
