// Shares numbered pieces of work among short-lived threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <future>
#include <vector>

namespace trainbench::photos {

// Calls work(thread, piece) for each piece. The caller is thread 0. An exception ends the work.
template <typename Work>
void for_each_piece(int64_t pieces, int threads, const Work& work) {
  std::atomic<int64_t> next = 0;
  const auto take_pieces = [&](int thread) {
    try {
      for (int64_t piece = next++; piece < pieces; piece = next++) work(thread, piece);
    } catch (...) {
      next = pieces;
      throw;
    }
  };
  std::vector<std::future<void>> others;
  for (int thread = 1; thread < std::min<int64_t>(threads, pieces); ++thread) {
    others.push_back(std::async(std::launch::async, take_pieces, thread));
  }
  take_pieces(0);
  for (std::future<void>& other : others) other.get();
}

}  // namespace trainbench::photos
