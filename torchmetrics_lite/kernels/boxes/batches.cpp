// The loop of `join_batch`, in detection/inputs/batches.py, for lists of dicts of CPU tensors with no bad value.

#include "columns.h"
#include "native/binding.h"
#include "native/vectors.h"

namespace {

// What a column holds, as `Kind` numbers it.
enum class Kind { Corners, SizedBoxes, Written, Label, Score, Area, Flag };

constexpr int64_t kBlock = 1024;

// The value under a key of one image's dict, or None.
Object value_of(PyObject* images, Py_ssize_t image, PyObject* key) {
  require(image < PyList_Size(images) && PyDict_CheckExact(PyList_GetItem(images, image)));
  PyObject* value = PyDict_GetItem(PyList_GetItem(images, image), key);
  return value ? Object::borrowed(value) : none();
}

// The tensors of one column that have rows. They are of one type.
struct Pieces {
  std::vector<Object> tensors;  // which keep the views alive
  std::vector<View> views;
  std::vector<int64_t> starts{0};  // of each, among all their elements
};

// The first column of a side fills in its `counts`.
Pieces pieces_under(PyObject* key, PyObject* images, int64_t count, bool of_boxes, std::vector<int64_t>& counts) {
  Pieces pieces;
  pieces.views.reserve(static_cast<size_t>(count));
  for (int64_t image = 0; image < count; ++image) {
    Object tensor = value_of(images, image, key);
    View view(tensor.get());
    of_boxes ? view.shaped({-1, 4}) : view.shaped({-1});
    if (image == length(counts)) counts.push_back(view.shape[0]);
    require(view.shape[0] == counts[image]);
    if (!view.size) continue;
    require((pieces.views.empty() || view.type == pieces.views[0].type) && view.size < kMostRows);
    pieces.tensors.push_back(tensor), pieces.views.push_back(view);
    pieces.starts.push_back(pieces.starts.back() + view.size);
  }
  return pieces;
}

// The pieces end to end as T, with each block read as `Read`. It declines unless `are_good(values, count)`.
template <class Read, class T, class AreGood>
Object joined(const Pieces& pieces, AreGood&& are_good) {
  int64_t size = pieces.starts.back(), count = length(pieces.views);
  Made<T> column = make_tensor<T>(pieces.views[0].ndim == 2 ? Shape{size / 4, 4} : Shape{size});
  in_pieces(count, pieces_of(count, pieces_of(size, 4 * kRowsOfPiece)), [&](int64_t first, int64_t last) {
    Read buffer[kBlock];
    for (int64_t piece = first; piece < last; ++piece) {
      const View& view = pieces.views[piece];
      for (int64_t start = 0; start < view.size; start += kBlock) {
        int64_t taken = std::min(kBlock, view.size - start);
        const Read* values = view.read(start, taken, buffer);
        require(are_good(values, taken));
        std::copy_n(values, taken, column.data + pieces.starts[piece] + start);
      }
    }
  });
  return column.object;
}

template <class T>
IN_LOOP bool are_good(Kind kind, const T* values, int64_t count) {
  if (kind == Kind::Written) return true;
  int good = 1;
  if (kind == Kind::Score || kind == Kind::Flag) {
    for (int64_t index = 0; index < count; ++index) good &= values[index] == values[index];
    return good;
  }
  for (int64_t index = 0; index < count; ++index) good &= values[index] - values[index] == 0;
  for (int64_t index = 0; kind == Kind::Area && index < count; ++index) good &= values[index] >= 0;
  for (const T* box = values; kind != Kind::Area && box + 4 <= values + count; box += 4)
    good &= kind == Kind::Corners ? (box[2] >= box[0]) & (box[3] >= box[1]) : (box[2] >= 0) & (box[3] >= 0);
  return good;
}

// A column in the type that it is stored in.
Object stored(const Pieces& pieces, Kind kind, std::optional<int64_t> classes) {
  const View& view = pieces.views[0];
  if (kind == Kind::Label) {
    require(!view.floating());
    return joined<int64_t, int64_t>(pieces, [=](const int64_t* labels, int64_t count) {
      auto is_known = [=](int64_t label) { return 0 <= label && label < *classes; };
      return !classes || std::all_of(labels, labels + count, is_known);
    });
  }
  auto check = [=](const auto* values, int64_t count) {
    return vectorised([=]() LOOP { return are_good(kind, values, count); });
  };
  if (kind == Kind::Flag) return joined<double, bool>(pieces, check);
  if (view.type == Type::Float32) return joined<float, float>(pieces, check);
  return joined<double, double>(pieces, check);
}

int64_t id_of(const Object& value) {
  if (PyLong_CheckExact(value.get())) return argument<int64_t>(value.get());
  View view(value.get());
  require(!view.floating());
  int64_t buffer;
  require(view.size == 1);
  return *view.read(0, 1, &buffer);
}

// `wanted` has a tuple for each column: its name, its side, its key, its `Kind`, and whether it is optional. The
// optional ones are in the order of `IMAGE_COLUMNS`, and each must be in all images or in none.
Object join_images(PyObject* preds, PyObject* target, PyObject* wanted, std::optional<int64_t> classes) {
  static const Name image_id("image_id"), images_name("images");
  require(PyList_CheckExact(preds) && PyList_CheckExact(target) && PyTuple_Check(wanted));
  int64_t images = PyList_Size(target);
  require(images > 0 && PyList_Size(preds) == images);
  Dict columns;
  std::vector<int64_t> counts[2], present;
  for (Py_ssize_t place = 0; place < PyTuple_Size(wanted); ++place) {
    PyObject* column = PyTuple_GetItem(wanted, place);
    require(PyTuple_Check(column) && PyTuple_Size(column) == 5);
    bool is_true = argument<bool>(PyTuple_GetItem(column, 1));
    PyObject *side = is_true ? target : preds, *key = PyTuple_GetItem(column, 2);
    int64_t kind = argument<int64_t>(PyTuple_GetItem(column, 3));
    require(0 <= kind && kind <= static_cast<int64_t>(Kind::Flag));
    if (argument<bool>(PyTuple_GetItem(column, 4))) {
      present.push_back(value_of(side, 0, key).get() != Py_None);
      for (int64_t image = 1; !present.back() && image < images; ++image)
        require(value_of(side, image, key).get() == Py_None);
      if (!present.back()) continue;
    }
    Pieces pieces = pieces_under(key, side, images, static_cast<Kind>(kind) <= Kind::Written, counts[is_true]);
    if (pieces.views.empty()) continue;
    Object rows = stored(pieces, static_cast<Kind>(kind), classes);
    if (PyDict_SetItem(columns.get(), PyTuple_GetItem(column, 0), rows.get())) throw Raised{};
  }
  require(length(counts[0]) == images && length(counts[1]) == images);
  Made<int64_t> table = make_tensor<int64_t>({images, 4 + length(present)});
  int64_t* out = table.data;
  for (int64_t image = 0; image < images; ++image) {
    Object id = value_of(target, image, image_id.string);
    bool has_id = id.get() != Py_None;
    for (int64_t value : {counts[0][image], counts[1][image], has_id ? id_of(id) : 0, int64_t{has_id}}) *out++ = value;
    out = std::copy(present.begin(), present.end(), out);
  }
  return columns.set(images_name, table.object);
}

const Export<join_images> exported("join_images");

}  // namespace
