// A JSON list of records as columns, on several threads.
//
// The text is cut where a record seems to start, and the pieces are read side by side. A cut may lie inside a record or
// a string, so a piece counts only if the reading of those before it stops just where it starts. What no such piece
// covers is read afterwards. The result is therefore that of reading from the first record to the last.
// A few pieces are read at a time and then moved to the result, so that the columns are never in memory twice.
#include <algorithm>
#include <string>

#include "native/binding.h"
#include "native/threads.h"
#include "records.h"

namespace {

constexpr int64_t kPiecesAtATime = 16;  // for each thread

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

// The records from `first` on that start before `end`.
std::vector<Piece> read_pieces(Position first, Position end, const std::vector<Field>& fields, int64_t piece_size) {
  require(first < end);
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
  for (Position at = first; at < end; at = pieces.back().last ? end : pieces.back().stop) {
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

// A tensor that is appended to. It is made as large as it seems likely to get: pages cost nothing until they are
// written.
template <class T>
class Growing {
 public:
  // The whole is expected to be `factor` times what it then holds.
  void append(const std::vector<T>& values, double factor) {
    int64_t needed = size + static_cast<int64_t>(values.size());
    if (needed > room.size) {
      Made<T> larger = make_tensor<T>({needed + static_cast<int64_t>(static_cast<double>(needed) * (factor - 1))});
      std::copy_n(room.data, size, larger.slice(0, size).data);
      room = std::move(larger);
    }
    std::copy(values.begin(), values.end(), room.slice(size, needed).data);
    size = needed;
  }

  Object filled() const { return Object(PySequence_GetSlice(room.object.get(), 0, static_cast<Py_ssize_t>(size))); }

 private:
  Made<T> room = make_tensor<T>({0});
  int64_t size = 0;
};

// A field's column over all the pieces.
class WholeColumn {
 public:
  void append(Column& part, double factor) {
    for (const HardNumber& number : part.hard) {
      double value = PyOS_string_to_double(std::string(number.start, number.stop).c_str(), nullptr, nullptr);
      if (value == -1 && PyErr_Occurred()) throw Raised{};
      part.numbers[number.place] = value;
    }
    if (!part.spellings.distinct.empty()) renumber(part);
    rows.append(part.rows, factor);
    lengths.append(part.lengths, factor);
    runs.append(part.runs, factor);
    numbers.append(part.numbers, factor);
    text.append(part.text, factor);
  }

  Object arrays() const {
    return tuple({rows.filled(), lengths.filled(), runs.filled(), numbers.filled(), text.filled()});
  }

 private:
  Growing<int64_t> rows, lengths, runs;
  Growing<double> numbers;
  Growing<uint8_t> text;
  Spellings spellings;

  // The part's rows become places among all the spellings so far, and its text gets those that are new.
  void renumber(Column& part) {
    std::vector<int64_t> places;
    for (const Spelling& one : part.spellings.distinct) {
      size_t known = spellings.distinct.size();
      places.push_back(spellings.place_of(one));
      if (spellings.distinct.size() > known) part.add_text(one.start, one.start + one.size);
    }
    for (int64_t& row : part.rows) row = places[static_cast<size_t>(row)];
  }
};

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
  require(0 < piece_size && piece_size <= INT32_MAX);
  int64_t reach = piece_size * kPiecesAtATime * torch_threads(), records = 0;
  std::vector<WholeColumn> columns(fields.size());
  Position first = skip_mark(&text.at(start), '['), at = first;
  for (bool ended = false; !ended;) {
    std::vector<Piece> pieces = read_pieces(at, at + std::min<int64_t>(reach, text.end() - at), fields, piece_size);
    for (Piece& piece : pieces) {
      at = piece.stop;
      ended = piece.last;
      records += piece.records;
      double factor = ended ? 1 : 1.25 * static_cast<double>(text.end() - first) / static_cast<double>(at - first);
      for (size_t field = 0; field < fields.size(); ++field) columns[field].append(piece.columns[field], factor);
    }
  }
  Object arrays(PyList_New(0));
  for (const WholeColumn& column : columns) {
    if (PyList_Append(arrays.get(), column.arrays().get()) < 0) throw Raised{};
  }
  return tuple({integer(at - text.data), integer(records), arrays});
}

Object end_of_value(const View& padded, int64_t start) {
  Span<const uint8_t> text = without_padding(padded);
  return integer(skip_value(&text.at(start)) - text.data);
}

const Export<scan_columns> exported_scan("scan_columns");
const Export<end_of_value> exported_end("end_of_value");

}  // namespace
