// JSON's grammar, as Python's `json` has it. Each rule takes where something starts and gives where it ends, or
// declines.
//
// The text is followed by `kPadding` zero bytes. No rule accepts a zero, so a position never passes the first of them,
// and the word that is read at any position lies within the padding.
#pragma once

#include <cstdint>

#include "native/object.h"

using Position = const uint8_t*;

constexpr int64_t kPadding = 8;
constexpr int kDeepest = 64;         // the careful reader refuses 100 levels
constexpr int kLongestNumber = 300;  // Python refuses some integers that are longer

// Eight bytes are looked at together, with the first in the lowest bits. Compilers make this one load.
inline uint64_t word_at(Position at) {
  using Word = uint64_t;
  return Word{at[0]} | Word{at[1]} << 8 | Word{at[2]} << 16 | Word{at[3]} << 24 | Word{at[4]} << 32 |
         Word{at[5]} << 40 | Word{at[6]} << 48 | Word{at[7]} << 56;
}

constexpr uint64_t in_each_byte(uint8_t value) { return 0x0101010101010101u * value; }

// The first bytes of a word, of which there are from 1 to 8, and then zeros.
inline uint64_t first_bytes(uint64_t word, int64_t count) { return word & (~uint64_t{0} >> (64 - 8 * count)); }

// How many bytes come before the first that has its top bit set: 8 if none has.
inline int bytes_before_mark(uint64_t marks) {
  marks &= in_each_byte(0x80);
#if defined(__GNUC__)
  return marks ? __builtin_ctzll(marks) >> 3 : 8;
#else
  return static_cast<int>((((marks - 1) & ~marks) >> 7 & in_each_byte(1)) * in_each_byte(1) >> 56);
#endif
}

// The top bit of each byte that is no digit.
inline uint64_t other_than_digits(uint64_t word) {
  word ^= in_each_byte('0');
  return (word | ((word & in_each_byte(0x7f)) + in_each_byte(0x7f - 9))) & in_each_byte(0x80);
}

inline int leading_digits(uint64_t word) { return bytes_before_mark(other_than_digits(word)); }

// How many bytes stand for themselves in a string: those of ASCII but for controls, the quote and the backslash.
// A borrow can mark a byte wrongly, but only after one that is marked rightly.
inline int leading_plain(uint64_t word) {
  uint64_t quotes = (word ^ in_each_byte('"')) - in_each_byte(1),
           slashes = (word ^ in_each_byte('\\')) - in_each_byte(1);
  return bytes_before_mark(word | (word - in_each_byte(' ')) | quotes | slashes);
}

// Whether the text goes on with the `size` bytes at `earlier`, which is in the text too and has no zero.
inline bool repeats(Position at, Position earlier, int64_t size) {
  for (; size > 8; at += 8, earlier += 8, size -= 8) {
    if (word_at(at) != word_at(earlier)) return false;
  }
  return first_bytes(word_at(at) ^ word_at(earlier), size) == 0;
}

inline bool is_digit(uint8_t byte) { return '0' <= byte && byte <= '9'; }

inline Position skip_space(Position at) {
  if (*at > ' ') return at;
  if (*at == ' ' && at[1] > ' ') return at + 1;
  while (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t') ++at;
  return at;
}

// A bracket, a comma or a colon, with the space after it.
inline Position skip_mark(Position at, char mark) {
  require(*at == mark);
  return skip_space(at + 1);
}

inline Position skip_word(Position at, const char* word) {
  for (; *word; ++at, ++word) require(*at == *word);
  return at;
}

inline Position skip_digits(Position at) {
  require(is_digit(*at));
  int count;
  while ((count = leading_digits(word_at(at))) == 8) at += 8;
  return at + count;
}

// Most numbers have a point and no sign or exponent, and end within one word. All their parts are found at once.
struct ShortDecimal {
  int point, size;
  bool found;

  explicit ShortDecimal(Position at) {
    uint64_t others = other_than_digits(word_at(at));
    point = bytes_before_mark(others);
    size = bytes_before_mark(others & (others - 1));
    found = size < 8 && at[point] == '.' && size > point + 1 && (at[size] | 0x20) != 'e' &&
            static_cast<unsigned>(point - 1) < (*at == '0' ? 1u : 8u);
  }
};

inline Position skip_number(Position start) {
  Position first = start + (*start == '-'), at = skip_digits(first);
  require(*first != '0' || at == first + 1);
  if (*at == '.') at = skip_digits(at + 1);
  if ((*at | 0x20) == 'e') at = skip_digits(at + 1 + (at[1] == '+' || at[1] == '-'));
  require(at - start <= kLongestNumber);
  return at;
}

inline Position skip_plain(Position at) {
  int count;
  while ((count = leading_plain(word_at(at))) == 8) at += 8;
  return at + count;
}

inline Position skip_escape(Position at) {
  uint8_t kind = at[1];
  if (kind != 'u') {
    require(kind == '\\' || kind == '"' || kind == '/' || kind == 'b' || kind == 'f' || kind == 'n' || kind == 'r' ||
            kind == 't');
    return at + 2;
  }
  for (int place = 2; place < 6; ++place) {
    require(is_digit(at[place]) || ('a' <= (at[place] | 0x20) && (at[place] | 0x20) <= 'f'));
  }
  return at + 6;
}

// A character of several bytes in UTF-8, in its shortest form, and no surrogate.
inline Position skip_wide(Position at) {
  uint8_t lead = at[0];
  require(0xc2 <= lead && lead <= 0xf4);
  require(at[1] >= (lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80));
  require(at[1] <= (lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf));
  int size = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  for (int place = 2; place < size; ++place) require((at[place] & 0xc0) == 0x80);
  return at + size;
}

inline Position skip_string(Position at) {
  require(*at == '"');
  for (at = skip_plain(at + 1); *at != '"';) at = skip_plain(*at == '\\' ? skip_escape(at) : skip_wide(at));
  return at + 1;
}

// A list or an object. `item` takes the start of each item, and gives its end.
template <class Item>
inline Position each_item(Position at, char opening, char closing, Item&& item) {
  at = skip_mark(at, opening);
  if (*at == closing) return at + 1;
  while (true) {
    at = item(at);
    if (*at != ',' && *(at = skip_space(at)) != ',') break;
    at = skip_space(at + 1);
  }
  require(*at == closing);
  return at + 1;
}

inline Position skip_colon(Position at) { return skip_mark(skip_space(at), ':'); }

inline Position skip_other(Position at, int depth);

inline Position skip_value(Position at, int depth = 0) {
  if (ShortDecimal number(at); number.found) return at + number.size;
  return is_digit(*at) ? skip_number(at) : skip_other(at, depth);
}

inline Position skip_other(Position at, int depth) {
  require(depth < kDeepest);
  switch (*at) {
    case '"':
      return skip_string(at);
    case '[':
      return each_item(at, '[', ']', [=](Position item) { return skip_value(item, depth + 1); });
    case '{':
      return each_item(at, '{', '}', [=](Position key) { return skip_value(skip_colon(skip_string(key)), depth + 1); });
    case '-':
      return at[1] == 'I' ? skip_word(at, "-Infinity") : skip_number(at);
    case 'I':
      return skip_word(at, "Infinity");
    case 'N':
      return skip_word(at, "NaN");
    default:
      return skip_word(at, *at == 't' ? "true" : *at == 'f' ? "false" : "null");
  }
}
