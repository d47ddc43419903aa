// Spreading work over torch's thread count.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <exception>
#include <system_error>
#include <thread>
#include <vector>

#include "view.h"

// torch's `torch_parallel_for`, or null: see threads.py.
using ParallelFor = int32_t (*)(int64_t start, int64_t stop, int64_t grain, void (*job)(int64_t, int64_t, void*),
                                void*);
inline std::atomic<ParallelFor> torch_pool{nullptr};

// Runs `work(thread)` side by side, for as many of the `threads` as can be had. The first always runs.
template <class Work>
void side_by_side(int threads, Work& work) {
  if (ParallelFor pool = torch_pool) {
    auto job = [](int64_t thread, int64_t, void* own) { (*static_cast<Work*>(own))(static_cast<int>(thread)); };
    if (pool(0, threads, 1, job, &work) == 0) return;
  }
  std::vector<std::thread> started;
  started.reserve(static_cast<size_t>(threads));
  try {
    for (int thread = 1; thread < threads; ++thread) started.emplace_back(work, thread);
  } catch (const std::system_error&) {  // the system has no more, and those that it gave do the work
  }
  work(0);
  for (std::thread& thread : started) thread.join();
}

inline int64_t pieces_of(int64_t size, int64_t piece) { return (size + piece - 1) / piece; }

// How many threads `in_threads` should get for so many pieces, each of which is worth starting one: 0.1 ms or more.
inline int threads_for(int64_t pieces) {
  return pieces < 2 ? 1 : static_cast<int>(std::min<int64_t>(pieces, torch_threads()));
}

// Runs `job(piece, thread)` for each of the pieces. With several it releases the GIL, so a job must not touch Python.
//
// Threads take the pieces as they come free. So that a result does not depend on their number, the pieces must not:
// keep a sum of floats for each piece, and add those in order.
template <class Job>
void in_threads(int64_t pieces, int threads, Job&& job) {
  WithoutGil others_run(pieces > 1);
  if (threads < 2) {
    for (int64_t piece = 0; piece < pieces; ++piece) job(piece, 0);
    return;
  }
  std::atomic<int64_t> next{0};
  std::vector<std::exception_ptr> errors(static_cast<size_t>(threads));
  auto work = [&](int thread) {
    try {
      for (int64_t piece = next++; piece < pieces; piece = next++) job(piece, thread);
    } catch (...) {
      errors[static_cast<size_t>(thread)] = std::current_exception();
      next = pieces;
    }
  };
  side_by_side(threads, work);
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

// The total, by `Sum::add`, of `job(start, stop)` over consecutive pieces of `size` elements.
template <class Sum, class Job>
Sum sum_in_pieces(int64_t size, int64_t piece, Job&& job) {
  if (size <= piece) return job(int64_t{0}, size);
  int64_t pieces = pieces_of(size, piece);
  std::vector<Sum> sums(static_cast<size_t>(pieces));
  in_threads(pieces, threads_for(pieces), [&](int64_t index, int) {
    sums[static_cast<size_t>(index)] = job(index * piece, std::min(size, (index + 1) * piece));
  });
  for (size_t index = 1; index < sums.size(); ++index) sums[0].add(sums[index]);
  return sums[0];
}
