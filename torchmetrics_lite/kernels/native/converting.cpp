// `View::read` of elements that are of another type, or do not follow each other.

#include <algorithm>
#include <cstring>

#include "vectors.h"
#include "view.h"

namespace {

template <class To, class From>
To bits(From value) {
  To other;
  std::memcpy(&other, &value, sizeof other);
  return other;
}

struct BFloat16 {
  uint16_t word;
};
struct Float16 {
  uint16_t word;
};
struct Bool {
  uint8_t byte;
};

template <class T>
IN_LOOP T widened(T value) {
  return value;
}
IN_LOOP float widened(BFloat16 value) { return bits<float>(uint32_t{value.word} << 16); }
IN_LOOP int widened(Bool value) { return value.byte != 0; }
IN_LOOP float widened(Float16 value) {
  // The exponent gets float32's bias. A subnormal number counts steps of 2^-24.
  uint32_t rest = value.word & 0x7FFFu, sign = uint32_t{value.word & 0x8000u} << 16;
  uint32_t normal = (rest << 13) + ((rest >= 0x7C00u ? 224u : 112u) << 23);
  uint32_t tiny = bits<uint32_t>(static_cast<float>(static_cast<int32_t>(rest)) * 0x1p-24f);
  uint32_t is_tiny = 0u - (rest < 0x0400u);
  return bits<float>(sign | (tiny & is_tiny) | (normal & ~is_tiny));
}

template <class From, class To>
void convert_run(const char* memory, int64_t step, int64_t count, To* out) {
  const From* source = reinterpret_cast<const From*>(memory);
  using Wide = decltype(widened(From{}));
  if constexpr (std::is_integral_v<To> && std::is_floating_point_v<Wide>) {
    bool whole = true;
    for (int64_t index = 0; index < count; ++index) {
      Wide value = widened(source[index * step]);
      out[index] = static_cast<To>(value > -0x1p62f && value < 0x1p62f ? value : 0);
      whole &= static_cast<Wide>(out[index]) == value;
    }
    require(whole);
  } else if (step == 1) {
    vectorised([=]() LOOP {
      for (int64_t index = 0; index < count; ++index) out[index] = static_cast<To>(widened(source[index]));
    });
  } else {
    for (int64_t index = 0; index < count; ++index) out[index] = static_cast<To>(widened(source[index * step]));
  }
}

template <class To>
auto converter(Type type) {
  constexpr void (*kinds[])(const char*, int64_t, int64_t, To*) = {
      convert_run<float, To>,   convert_run<int64_t, To>, convert_run<double, To>,  convert_run<BFloat16, To>,
      convert_run<Float16, To>, convert_run<Bool, To>,    convert_run<uint8_t, To>, convert_run<int32_t, To>,
      convert_run<int8_t, To>,  convert_run<int16_t, To>};
  return kinds[static_cast<int>(type)];
}

}  // namespace

template <class T>
const T* View::convert(int64_t start, int64_t count, T* buffer) const {
  if (!count) return buffer;
  auto run_of = converter<T>(type);
  if (contiguous) {
    run_of(data + start * item_size(), 1, count, buffer);
    return buffer;
  }

  // The last dimensions that go on with one step make a run. The others count the runs, like digits.
  int outer = ndim;
  int64_t length = 1, step = 0;
  for (; outer > 0 && (length == 1 || shape[outer - 1] == 1 || stride[outer - 1] == step * length); --outer) {
    if (length == 1) step = stride[outer - 1];
    length *= shape[outer - 1];
  }
  int64_t digits[kMostDimensions], offset = 0, within = start % length, rest = start / length;
  for (int dim = outer - 1; dim >= 0; rest /= shape[dim--]) offset += (digits[dim] = rest % shape[dim]) * stride[dim];
  if (type == type_of<T>() && step == 1 && within + count <= length)
    return reinterpret_cast<T*>(data) + offset + within;
  for (T* out = buffer; count; within = 0) {
    int64_t taken = std::min(count, length - within);
    run_of(data + (offset + within * step) * item_size(), step, taken, out);
    out += taken, count -= taken;
    for (int dim = outer - 1; dim >= 0; digits[dim--] = 0) {
      offset += stride[dim];
      if (++digits[dim] < shape[dim]) break;
      offset -= shape[dim] * stride[dim];
    }
  }
  return buffer;
}

template const float* View::convert(int64_t, int64_t, float*) const;
template const double* View::convert(int64_t, int64_t, double*) const;
template const int64_t* View::convert(int64_t, int64_t, int64_t*) const;
