// A JSON list of records as columns, on several threads.
//
// The text is cut where a record seems to start, and the pieces are read side by side. A cut may lie inside a record or
// a string, so a piece counts only if the reading of those before it stops just where it starts. What no such piece
// covers is read afterwards. The result is therefore that of reading from the first record to the last.
#include <algorithm>
#include <string>

#include "native/binding.h"
#include "native/threads.h"
#include "records.h"

namespace {

struct Piece {
  Position start;
  Position stop = nullptr;  // the start of the next record or, if it is the `last`, the end of the list
  bool last = false;
  int64_t records = 0;
  std::vector<Column> columns;

  explicit Piece(Position from) : start(from) {}

  // Reads a record, and then all that start before `limit`.
  void read(const std::vector<Field>& fields, Position limit) {
    columns.resize(fields.size());
    RecordReader reader(fields, columns);
    Position at = start;
    do {
      at = skip_space(reader.read(at));
      ++records;
      last = *at == ']';
      at = last ? at + 1 : skip_mark(at, ',');
    } while (!last && at < limit);
    for (Column& column : columns) column.spellings.forget_slots();
    stop = at;
  }
};

// The first "{" in a part of the text that follows a "}" and a comma, or null.
Position likely_record(Position from, Position to) {
  for (Position at = from; (at = std::find(at, to, '}')) != to; ++at) {
    Position comma = skip_space(at + 1);
    if (*comma != ',') continue;
    if (Position next = skip_space(comma + 1); next < to && *next == '{') return next;
  }
  return nullptr;
}

std::vector<Piece> read_pieces(Position first, Position end, const std::vector<Field>& fields, int64_t piece_size) {
  std::vector<Position> cuts{first};
  for (int64_t from = piece_size; from < end - first; from += piece_size) {
    Position cut = likely_record(first + from, first + std::min<int64_t>(from + piece_size, end - first));
    if (cut) cuts.push_back(cut);
  }
  std::vector<Piece> guesses(cuts.begin(), cuts.end()), pieces;
  cuts.push_back(end);
  auto count = static_cast<int64_t>(guesses.size());
  in_threads(count, threads_for(count), [&](int64_t place, int) {
    auto index = static_cast<size_t>(place);
    try {
      guesses[index].read(fields, cuts[index + 1]);
    } catch (const Declined&) {
      guesses[index].columns.clear();
    }
  });

  WithoutGil others_run(count > 1);
  size_t index = 0;
  for (Position at = first; pieces.empty() || !pieces.back().last; at = pieces.back().stop) {
    require(at < end);
    while (cuts[index + 1] <= at) ++index;
    if (cuts[index] == at) {
      require(guesses[index].stop != nullptr);
      pieces.push_back(std::move(guesses[index]));
    } else {
      pieces.emplace_back(at).read(fields, cuts[index + 1]);
    }
  }
  return pieces;
}

void read_hard_numbers(Column& column) {
  for (const HardNumber& number : column.hard) {
    double value = PyOS_string_to_double(std::string(number.start, number.stop).c_str(), nullptr, nullptr);
    if (value == -1 && PyErr_Occurred()) throw Raised{};
    column.numbers[number.place] = value;
  }
}

// Numbers a field's spellings over all the pieces. The text of the first piece gets the distinct ones.
void join_spellings(std::vector<Piece>& pieces, size_t field) {
  Spellings all;
  std::vector<int64_t> places;
  for (Piece& piece : pieces) {
    Column& column = piece.columns[field];
    places.clear();
    for (const Spelling& spelling : column.spellings.distinct) places.push_back(all.place_of(spelling));
    for (int64_t& row : column.rows) row = places[static_cast<size_t>(row)];
  }
  for (const Spelling& one : all.distinct) pieces[0].columns[field].add_text(one.start, one.start + one.size);
}

// One array of a field's column, over all the pieces, which give theirs up.
template <class T>
Object joined(std::vector<Piece>& pieces, size_t field, std::vector<T> Column::* array) {
  std::vector<int64_t> offsets{0};
  for (Piece& piece : pieces) {
    offsets.push_back(offsets.back() + static_cast<int64_t>((piece.columns[field].*array).size()));
  }
  Made<T> made = make_tensor<T>({offsets.back()});
  auto count = static_cast<int64_t>(pieces.size());
  in_threads(count, threads_for(made.size * static_cast<int64_t>(sizeof(T)) >> 21), [&](int64_t place, int) {
    auto index = static_cast<size_t>(place);
    std::vector<T> values = std::move(pieces[index].columns[field].*array);
    std::copy(values.begin(), values.end(), made.slice(offsets[index], offsets[index + 1]).data);
  });
  return made.object;
}

// `keys` has the keys of the fields, each ended by a space, and `layouts` a byte for each.
std::vector<Field> fields_of(std::string_view keys, std::string_view layouts) {
  require(layouts.size() <= RecordReader::kMostFields);
  std::vector<Field> fields;
  for (char layout : layouts) {
    size_t size = keys.find(' ');
    require(size != keys.npos && static_cast<uint8_t>(layout) <= static_cast<uint8_t>(Layout::Mask));
    fields.push_back({keys.substr(0, size), static_cast<Layout>(layout)});
    keys.remove_prefix(size + 1);
  }
  return fields;
}

Span<const uint8_t> without_padding(const View& padded) {
  Span<const uint8_t> all = padded.span<const uint8_t>();
  for (uint8_t byte : all.slice(all.size - kPadding, all.size)) require(byte == 0);
  return all.slice(0, all.size - kPadding);
}

Object scan_columns(const View& padded, int64_t start, std::string_view keys, std::string_view layouts,
                    int64_t piece_size) {
  Span<const uint8_t> text = without_padding(padded);
  std::vector<Field> fields = fields_of(keys, layouts);
  require(piece_size > 0);
  Position first = skip_mark(&text.at(start), '[');
  std::vector<Piece> pieces = read_pieces(first, text.end(), fields, std::min(piece_size, text.size));

  Object columns(PyList_New(0));
  for (size_t field = 0; field < fields.size(); ++field) {
    for (Piece& piece : pieces) read_hard_numbers(piece.columns[field]);
    if (fields[field].layout == Layout::Spellings) join_spellings(pieces, field);
    Object arrays = tuple({joined(pieces, field, &Column::rows), joined(pieces, field, &Column::lengths),
                           joined(pieces, field, &Column::runs), joined(pieces, field, &Column::numbers),
                           joined(pieces, field, &Column::text)});
    if (PyList_Append(columns.get(), arrays.get()) < 0) throw Raised{};
  }
  int64_t records = 0;
  for (const Piece& piece : pieces) records += piece.records;
  return tuple({integer(pieces.back().stop - text.data), integer(records), columns});
}

Object end_of_value(const View& padded, int64_t start) {
  Span<const uint8_t> text = without_padding(padded);
  return integer(skip_value(&text.at(start)) - text.data);
}

const Export<scan_columns> exported_scan("scan_columns");
const Export<end_of_value> exported_end("end_of_value");

}  // namespace
