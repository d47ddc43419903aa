// Reading records, which are JSON objects, into a column for each field. columns.py says what each layout holds.
#pragma once

#include <string_view>
#include <vector>

#include "numbers.h"
#include "spellings.h"

enum class Layout { Text, Spellings, Number, Box, List, Mask };
enum MaskForm { kNoMask, kCompressed, kRuns, kPolygons };

struct Field {
  std::string_view key;
  Layout layout;
};

// A number that Python must read, and its place in a column.
struct HardNumber {
  size_t place;
  Position start, stop;
};

struct Column {
  std::vector<int64_t> rows, lengths, runs;
  std::vector<double> numbers;
  std::vector<uint8_t> text;
  std::vector<HardNumber> hard;
  Spellings spellings;

  Position add(Layout layout, Position at) {
    if (*at == 'n') {
      add_null(layout);
      return skip_word(at, "null");
    }
    switch (layout) {
      case Layout::Text:
        return add_text(at, skip_value(at));
      case Layout::Spellings:
        return add_spelling(at, skip_value(at));
      case Layout::Number:
        return add_number(at);
      case Layout::Box:
        return add_box(at);
      case Layout::List:
        return add_list(at, rows);
      default:
        return *at == '[' ? add_polygons(at) : add_run_lengths(at);
    }
  }

  void add_null(Layout layout) {
    static constexpr uint8_t kNull[4 + kPadding] = "null";
    switch (layout) {
      case Layout::Text:
        add_text(kNull, kNull + 4);
        break;
      case Layout::Spellings:
        add_spelling(kNull, kNull + 4);
        break;
      case Layout::Number:
      case Layout::Box:
        numbers.insert(numbers.end(), layout == Layout::Box ? 4 : 1, kNaN);
        break;
      case Layout::List:
        rows.push_back(-1);
        break;
      default:
        rows.insert(rows.end(), {kNoMask, 0, 0, 0});
    }
  }

  Position add_text(Position start, Position stop) {
    for (; start < stop; ++start) text.push_back(*start);
    text.push_back(',');
    return stop;
  }

 private:
  template <class T>
  static int64_t size_of(const std::vector<T>& values) {
    return static_cast<int64_t>(values.size());
  }

  Position add_spelling(Position start, Position stop) {
    rows.push_back(spellings.place_of({start, stop}));
    return stop;
  }

  Position add_number(Position start) {
    double value;
    Position stop = read_number(start, value);
    if (value != value) hard.push_back({numbers.size(), start, stop});
    numbers.push_back(value);
    return stop;
  }

  Position add_numbers(Position at) {
    return each_item(at, '[', ']', [&](Position item) { return add_number(item); });
  }

  Position add_box(Position at) {
    size_t before = numbers.size();
    at = add_numbers(at);
    if (numbers.size() == before) add_null(Layout::Box);
    require(numbers.size() == before + 4);
    return at;
  }

  Position add_list(Position at, std::vector<int64_t>& counts) {
    int64_t before = size_of(numbers);
    at = add_numbers(at);
    counts.push_back(size_of(numbers) - before);
    return at;
  }

  Position add_polygons(Position at) {
    int64_t before = size_of(lengths);
    at = each_item(at, '[', ']', [&](Position polygon) { return add_list(polygon, lengths); });
    rows.insert(rows.end(), {kPolygons, 0, 0, size_of(lengths) - before});
    return at;
  }

  // An object with "size" and "counts" once each, and nothing else.
  Position add_run_lengths(Position start) {
    int64_t form = kNoMask, height = -1, width = -1, before = size_of(text) + size_of(runs);
    Position stop = each_item(start, '{', '}', [&](Position at) {
      if (at[1] == 's') {
        require(height < 0);
        at = read_count(skip_mark(skip_colon(skip_word(at, "\"size\"")), '['), height);
        return skip_word(skip_space(read_count(skip_mark(skip_space(at), ','), width)), "]");
      }
      require(form == kNoMask);
      at = skip_colon(skip_word(at, "\"counts\""));
      form = *at == '"' ? kCompressed : kRuns;
      if (form == kCompressed) return add_string(at);
      return each_item(at, '[', ']', [&](Position run) { return read_count(run, runs.emplace_back()); });
    });
    require(form != kNoMask && height >= 0);
    rows.insert(rows.end(), {form, height, width, size_of(text) + size_of(runs) - before});
    return stop;
  }

  // The characters of a compressed mask are from "0" to "o". Some writers escape "<", "=" and ">" among them.
  Position add_string(Position at) {
    for (++at;;) {
      Position stop = skip_plain(at);
      text.insert(text.end(), at, stop);
      if (*stop == '"') return stop + 1;
      if (*stop == '\\' && stop[1] == '\\') {
        text.push_back('\\');
        at = stop + 2;
      } else {
        Position digit = skip_word(stop, "\\u003");
        require('c' <= (*digit | 0x20) && (*digit | 0x20) <= 'e');
        text.push_back(static_cast<uint8_t>('<' + ((*digit | 0x20) - 'c')));
        at = digit + 1;
      }
    }
  }
};

// Records nearly always have the keys of the one before, in the same order and with the same spaces. So all that leads
// from one value to the next is compared with what led there last time, and is parsed only if it differs.
class RecordReader {
 public:
  static constexpr size_t kMostFields = 32;

  RecordReader(const std::vector<Field>& wanted, std::vector<Column>& filled) : fields(wanted), columns(filled) {}

  Position read(Position at) {
    uint32_t seen = 0;
    for (size_t step = 0; *at != '}' || step == 0; ++step) {
      if (step == leads.size() || !repeats(at, leads[step].start, leads[step].size)) {
        if (step > 0 && *skip_space(at) == '}') break;
        if (step == leads.size()) leads.emplace_back();
        leads[step] = parse_lead(at, step == 0 ? '{' : ',');
      }
      size_t field = leads[step].field;
      at += leads[step].size;
      if (*at <= ' ') at = skip_space(at);
      if (field == fields.size()) {
        at = skip_value(at);
      } else {
        require(!(seen >> field & 1));
        seen |= uint32_t{1} << field;
        at = columns[field].add(fields[field].layout, at);
      }
    }
    for (size_t field = 0; field < fields.size(); ++field) {
      if (!(seen >> field & 1)) columns[field].add_null(fields[field].layout);
    }
    return skip_space(at) + 1;
  }

 private:
  // The text before a value, and the field that it names, which is one past the last if the key is not wanted.
  struct Lead {
    Position start;
    int64_t size;
    size_t field;
  };

  const std::vector<Field>& fields;
  std::vector<Column>& columns;
  std::vector<Lead> leads;

  Lead parse_lead(Position start, char mark) const {
    Position quote = skip_mark(skip_space(start), mark), stop = skip_string(quote);
    std::string_view key(reinterpret_cast<const char*>(quote + 1), static_cast<size_t>(stop - quote - 2));
    require(key.find("\\u00") == key.npos);  // it could spell a key that is wanted
    size_t field = 0;
    while (field < fields.size() && fields[field].key != key) ++field;
    return {start, skip_colon(stop) - start, field};
  }
};
