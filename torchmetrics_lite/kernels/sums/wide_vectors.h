// As `vectorised`, and compiled once more for processors with AVX-512. That halves the time of a loop that is bound by
// its arithmetic in float64, and gives the same bits.
#pragma once

#include "native/vectors.h"

#if defined(__GNUC__) && defined(__x86_64__)
template <class Loop>
__attribute__((target("avx512f,avx512dq,avx512vl,avx512bw"))) auto with_avx512(Loop& loop) {
  Loop own = loop;
  return own();
}

template <class Loop>
auto widely_vectorised(Loop loop) {
  bool has_avx512 =
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw");
  return uses_avx2 && has_avx512 ? with_avx512(loop) : vectorised(loop);
}
#else
template <class Loop>
auto widely_vectorised(Loop loop) {
  return vectorised(loop);
}
#endif
