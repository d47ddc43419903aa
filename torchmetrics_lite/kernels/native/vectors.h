// Loops that use the processor's vector instructions, chosen at run time.
//
// A loop is plain C++ that a compiler can vectorise. It is compiled twice on x86: for every processor, and for those
// with AVX2. No arithmetic is regrouped or fused, so both give the same bits. A sum therefore keeps `kLanes` partial
// sums of its own.
#pragma once

constexpr int kLanes = 16;

#if defined(__GNUC__)
#define LOOP __attribute__((always_inline))            // on the lambda that `vectorised` gets
#define IN_LOOP inline __attribute__((always_inline))  // on a function that it calls
#else
#define LOOP
#define IN_LOOP inline
#endif

// Before a loop over the lanes. A compiler that unrolls it first may no longer see that it is a maximum of vectors.
#if defined(__GNUC__) && !defined(__clang__)
#define KEEP_LOOP _Pragma("GCC unroll 1")
#else
#define KEEP_LOOP
#endif

inline bool uses_avx2 = false;

#if defined(__GNUC__) && defined(__x86_64__)
inline bool has_avx2() { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2"); }

template <class Loop>
__attribute__((target("avx2,bmi,bmi2,popcnt"))) auto with_avx2(Loop& loop) {
  Loop own = loop;  // or each store of the loop could be one to what it has captured
  return own();
}

template <class Loop>
auto vectorised(Loop loop) {
  return uses_avx2 ? with_avx2(loop) : loop();
}

template <class Loop>
__attribute__((target("avx512f,avx512dq,avx512vl,avx512bw"))) auto with_avx512(Loop& loop) {
  Loop own = loop;
  return own();
}

// Compiled once more, for AVX-512. That halves the time of a loop that is bound by its arithmetic in float64.
template <class Loop>
auto widely_vectorised(Loop loop) {
  bool has_avx512 =
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw");
  return uses_avx2 && has_avx512 ? with_avx512(loop) : vectorised(loop);
}
#else
inline bool has_avx2() { return false; }

template <class Loop>
auto vectorised(Loop loop) {
  return loop();
}

template <class Loop>
auto widely_vectorised(Loop loop) {
  return loop();
}
#endif
