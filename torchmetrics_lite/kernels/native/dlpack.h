// The records of DLPack 1, by which torch describes a tensor in one call. Their layout is fixed by that standard.
#pragma once

#include <cstdint>

namespace dlpack {

constexpr int32_t kCpu = 1;
enum Kind : uint8_t { Signed = 0, Unsigned = 1, Float = 2, BrainFloat = 4, Boolean = 6 };

struct Tensor {
  void* data;
  int32_t device_kind, device_index, ndim;
  uint8_t kind, bits;
  uint16_t lanes;
  int64_t *shape, *strides;
  uint64_t byte_offset;
};

// A tensor that is handed over. Its new owner calls `release` when it has no more use for the memory.
struct Given {
  uint32_t major, minor;
  void* context;
  void (*release)(Given*);
  uint64_t flags;
  Tensor tensor;
};

// The functions in a tensor class's `__dlpack_c_exchange_api__`. Each gives 0, or else has set a Python exception.
struct Exchange {
  uint32_t major, minor;
  void *earlier, *allocate, *give;
  int (*adopt)(Given*, void** object);
  int (*describe)(void* object, Tensor*);
};

}  // namespace dlpack
