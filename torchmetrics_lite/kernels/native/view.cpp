#include "view.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <new>

#ifdef __linux__
#include <sys/mman.h>
#endif

#include "dlpack.h"

namespace {

struct TypeFacts {
  const char* name;
  dlpack::Kind kind;
  int bytes;
};
// In the order of `Type`.
constexpr TypeFacts kFacts[] = {{"float32", dlpack::Float, 4},  {"int64", dlpack::Signed, 8},
                                {"float64", dlpack::Float, 8},  {"bfloat16", dlpack::BrainFloat, 2},
                                {"float16", dlpack::Float, 2},  {"bool", dlpack::Boolean, 1},
                                {"uint8", dlpack::Unsigned, 1}, {"int32", dlpack::Signed, 4},
                                {"int8", dlpack::Signed, 1},    {"int16", dlpack::Signed, 2}};
constexpr int kTypes = sizeof kFacts / sizeof *kFacts;
constexpr int64_t kSmallTensor = 1024;  // elements

// These are kept for as long as the process lives.
struct {
  PyObject *tensor, *empty, *options[kTypes], *get_num_threads, *to_dlpack, *is_neg, *storage, *offset, *nbytes;
  const dlpack::Exchange* exchange;  // older releases have only `to_dlpack`, which is slower
} torch;
struct {
  PyObject *ndarray, *float64, *int64;
} numpy;

PyObject* member(const Object& owner, const char* name) {
  return Object(PyObject_GetAttrString(owner.get(), name)).release();
}

// A tensor that cannot answer, such as a sparse one or one inside `torch.func`, is declined.
void require_answer(bool answered) {
  if (answered) return;
  if (!PyErr_ExceptionMatches(PyExc_Exception)) throw Raised{};
  PyErr_Clear();
  throw Declined{};
}

Object call(PyObject* method, PyObject* self) {
  PyObject* result = PyObject_CallFunctionObjArgs(method, self, nullptr);
  require_answer(result);
  return Object(result);
}

// Calls `take` with the description, whose sizes and strides last only that long.
template <class Take>
void describe(PyObject* tensor, Take take) {
  if (torch.exchange) {
    dlpack::Tensor found;
    require_answer(torch.exchange->describe(tensor, &found) == 0);
    return take(found);
  }
  Object capsule = call(torch.to_dlpack, tensor);
  auto* found = static_cast<const dlpack::Tensor*>(PyCapsule_GetPointer(capsule.get(), "dltensor"));
  require_answer(found);
  take(*found);
}

int64_t size_in(PyObject* number) {
  long long size = PyLong_AsLongLong(number);
  if (size < 0) PyErr_Clear();
  require(size >= 0);
  return size;
}

Type type_in(const dlpack::Tensor& tensor) {
  auto fits = [&](const TypeFacts& facts) { return facts.kind == tensor.kind && 8 * facts.bytes == tensor.bits; };
  auto found = std::find_if(kFacts, kFacts + kTypes, fits) - kFacts;
  require(found < kTypes && tensor.lanes == 1);
  return static_cast<Type>(found);
}

int64_t product(int64_t first, int64_t second) {
  require(first >= 0 && second >= 0);
  require(((first | second) >> 29) == 0 || second == 0 || first < (int64_t{1} << 59) / second);
  return first * second;
}

// A tensor in memory of our own, which takes a fraction of the time of `torch.empty`. Its storage cannot be resized.
Object small_tensor(const TypeFacts& facts, const Shape& shape, int64_t size, void** data) {
  struct Header {
    dlpack::Given given;
    int64_t shape[View::kMostDimensions], strides[View::kMostDimensions];
  };
  void* memory = ::operator new(sizeof(Header) + static_cast<size_t>(size * facts.bytes));
  auto* own = new (memory)
      Header{{1, 0, memory, [](dlpack::Given* given) { ::operator delete(given->context); }, 0, {}}, {}, {}};
  int ndim = static_cast<int>(shape.size());
  for (int dim = 0; dim < ndim; ++dim) own->shape[dim] = shape[dim], own->strides[dim] = size /= shape[dim];
  *data = own + 1;
  own->given.tensor = {*data,      dlpack::kCpu, 0, ndim, facts.kind, static_cast<uint8_t>(8 * facts.bytes), 1,
                       own->shape, own->strides, 0};
  void* made = nullptr;
  torch.exchange->adopt(&own->given, &made);
  return Object(static_cast<PyObject*>(made));
}

}  // namespace

void find_libraries() {
  Object module(PyImport_ImportModule("torch")), tensor(member(module, "Tensor"));
  torch.tensor = member(module, "Tensor");
  torch.empty = member(module, "empty");
  torch.get_num_threads = member(module, "get_num_threads");
  Object cpu(PyObject_CallMethod(module.get(), "device", "s", "cpu"));
  for (int type = 0; type < kTypes; ++type) {
    Object dtype(member(module, kFacts[type].name));
    torch.options[type] = Object(Py_BuildValue("{sOsO}", "dtype", dtype.get(), "device", cpu.get())).release();
  }
  torch.is_neg = member(tensor, "is_neg");
  torch.storage = member(tensor, "untyped_storage");
  torch.offset = member(tensor, "storage_offset");
  torch.nbytes = member(Object(member(module, "UntypedStorage")), "nbytes");
  torch.to_dlpack = member(Object(PyImport_ImportModule("torch.utils.dlpack")), "to_dlpack");
  if (constexpr const char* name = "__dlpack_c_exchange_api__"; PyObject_HasAttrString(torch.tensor, name)) {
    auto* found =
        static_cast<const dlpack::Exchange*>(PyCapsule_GetPointer(member(tensor, name), "dlpack_exchange_api"));
    if (found && found->major == 1 && found->describe) torch.exchange = found;
    PyErr_Clear();
  }

  module = Object(PyImport_ImportModule("numpy"));
  numpy.ndarray = member(module, "ndarray");
  numpy.float64 = Object(PyObject_CallMethod(module.get(), "dtype", "s", "float64")).release();
  numpy.int64 = Object(PyObject_CallMethod(module.get(), "dtype", "s", "int64")).release();
}

View::View(PyObject* tensor) {
  require(reinterpret_cast<PyObject*>(Py_TYPE(tensor)) == torch.tensor);
  describe(tensor, [&](const dlpack::Tensor& found) {
    require(found.device_kind == dlpack::kCpu && found.ndim <= kMostDimensions && (found.strides || !found.ndim));
    type = type_in(found), ndim = found.ndim;
    data = found.data ? static_cast<char*>(found.data) + found.byte_offset : nullptr;
    for (int dim = 0; dim < ndim; ++dim) shape[dim] = found.shape[dim], stride[dim] = found.strides[dim];
  });
  note_layout();
  prefetch(0);  // it arrives while torch answers the other questions

  require(call(torch.is_neg, tensor).get() == Py_False);  // its memory would not hold its values
  // A storage can be resized under its tensors, as FSDP does to free it.
  int64_t last = size_in(call(torch.offset, tensor).get());
  for (int dim = 0; dim < ndim; ++dim)
    last = product(last, 1) + product(std::max<int64_t>(shape[dim] - 1, 0), stride[dim]);
  int64_t held = size_in(call(torch.nbytes, call(torch.storage, tensor).get()).get());
  require(!size || (data && last < held / item_size() && reinterpret_cast<uintptr_t>(data) % item_size() == 0));
}

int View::item_size() const { return kFacts[static_cast<int>(type)].bytes; }

void View::prefetch([[maybe_unused]] int64_t start) const {
#ifdef __GNUC__
  if (!contiguous || start < 0 || start >= size) return;
  auto first = reinterpret_cast<uintptr_t>(data) + static_cast<uintptr_t>(start * item_size());
  for (int64_t at = 0, bytes = std::min<int64_t>((size - start) * item_size(), 2048); at < bytes; at += 64)
    __builtin_prefetch(reinterpret_cast<void*>(first + static_cast<uintptr_t>(at)));
#endif
}

void View::note_layout() {
  size = 1;
  contiguous = true;
  for (int dim = ndim - 1; dim >= 0; --dim) {
    contiguous &= shape[dim] == 1 || stride[dim] == size;
    size = product(size, shape[dim]);
  }
  contiguous |= size == 0;
}

bool View::same_shape(const View& other) const {
  return ndim == other.ndim && std::equal(shape, shape + ndim, other.shape);
}

const View& View::shaped(std::initializer_list<int64_t> sizes) const {
  auto fits = [](int64_t wanted, int64_t given) { return wanted < 0 || wanted == given; };
  require(static_cast<size_t>(ndim) == sizes.size() && std::equal(sizes.begin(), sizes.end(), shape, fits));
  return *this;
}

View View::select(int dim, int64_t index) const {
  require(0 <= dim && dim < ndim && 0 <= index && index < shape[dim]);
  View part = moved(dim, ndim - 1);
  if (size) part.data += index * stride[dim] * item_size();
  --part.ndim;
  part.note_layout();
  return part;
}

View View::moved(int from, int to) const {
  require(0 <= from && from < ndim && 0 <= to && to < ndim);
  View other = *this;
  for (int dim = from, step = to > from ? 1 : -1; dim != to; dim += step) {
    std::swap(other.shape[dim], other.shape[dim + step]);
    std::swap(other.stride[dim], other.stride[dim + step]);
  }
  other.note_layout();
  return other;
}

View View::spread(const View& like) const {
  require(ndim <= like.ndim && std::equal(shape, shape + ndim, like.shape));
  View other = *this;
  for (; other.ndim < like.ndim; ++other.ndim) {
    other.shape[other.ndim] = like.shape[other.ndim];
    other.stride[other.ndim] = 0;
  }
  other.note_layout();
  return other;
}

int64_t size_of(const Shape& shape) {
  int64_t size = 1;
  for (int64_t length : shape) size = product(size, length);
  return size;
}

Object tuple_of(const Shape& shape) {
  Object made(PyTuple_New(static_cast<Py_ssize_t>(shape.size())));
  Py_ssize_t dim = 0;
  for (int64_t length : shape) PyTuple_SetItem(made.get(), dim++, integer(length).release());
  return made;
}

Object new_tensor(Type type, const Shape& shape, void** data, int64_t* size) {
  *size = size_of(shape);
  if (torch.exchange && 0 < *size && *size <= kSmallTensor && shape.size() <= View::kMostDimensions)
    return small_tensor(kFacts[static_cast<int>(type)], shape, *size, data);
  Object made(PyObject_Call(torch.empty, tuple({tuple_of(shape)}).get(), torch.options[static_cast<int>(type)]));
  // A mode of torch's can make a fake tensor, which has no memory.
  require(reinterpret_cast<PyObject*>(Py_TYPE(made.get())) == torch.tensor);
  describe(made.get(), [&](const dlpack::Tensor& found) {
    require(found.device_kind == dlpack::kCpu && (found.data || !*size));
    *data = found.data;
  });
#ifdef MADV_HUGEPAGE
  // The first writes to small pages would take longer than all the arithmetic.
  constexpr uintptr_t kPage = 4096;
  uintptr_t start = reinterpret_cast<uintptr_t>(*data), bytes = *size * kFacts[static_cast<int>(type)].bytes;
  if (bytes >= (1 << 22)) madvise(reinterpret_cast<void*>(start + kPage - start % kPage), bytes - kPage, MADV_HUGEPAGE);
#endif
  return made;
}

Object new_array(Type type, const Shape& shape, void** data, int64_t* size) {
  *size = size_of(shape);
  Object sizes = tuple_of(shape), memory(PyByteArray_FromStringAndSize(nullptr, 8 * *size));
  *data = std::memset(PyByteArray_AsString(memory.get()), 0, static_cast<size_t>(8 * *size));
  PyObject* dtype = type == Type::Int64 ? numpy.int64 : numpy.float64;
  return Object(PyObject_CallFunctionObjArgs(numpy.ndarray, sizes.get(), dtype, memory.get(), nullptr));
}

int torch_threads() { return static_cast<int>(size_in(Object(PyObject_CallNoArgs(torch.get_num_threads)).get())); }
