// The memory of a compiled model's values and kernels.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <new>
#include <utility>

#include "fuseflow/core/memory.hpp"
#include "fuseflow/kernel/lender.hpp"

namespace fuseflow::detail {

/// Keeps the memory that comes back to it by size, so that work which repeats takes no more from its arena.
class Recycler final : public Lender {
 public:
  /// While one lives, a Recycler is on duty on its thread.
  class Loan {
   public:
    explicit Loan(Recycler& recycler) noexcept : outer_(std::exchange(on_duty(), &recycler)) {}
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;
    ~Loan() { on_duty() = outer_; }

   private:
    Lender* outer_;
  };

  explicit Recycler(Arena& arena) noexcept : arena_(arena) {}

  std::byte* take(std::size_t bytes) noexcept override {
    if (bytes > max_buffer_bytes) return nullptr;
    Spare*& first = spares_[class_of(bytes)];
    if (first == nullptr) return arena_.try_allocate(bytes);
    return reinterpret_cast<std::byte*>(std::exchange(first, first->next));
  }

  void give_back(void* memory, std::size_t bytes) noexcept override {
    Spare*& first = spares_[class_of(bytes)];
    first = new (memory) Spare{first};
  }

 private:
  struct Spare {
    Spare* next;
  };

  /// There are four classes for each power of two. It rounds `bytes` up to the size of theirs.
  static std::size_t class_of(std::size_t& bytes) noexcept {
    const std::size_t last = greater_of(bytes, buffer_alignment) - 1;
    const auto shift = static_cast<std::size_t>(std::bit_width(last)) - 3;
    bytes = ((last >> shift) + 1) << shift;
    return 4 * shift + (last >> shift & 3);
  }

  Arena& arena_;
  Spare* spares_[4 * std::bit_width(std::uint64_t{max_buffer_bytes})] = {};
};

}  // namespace fuseflow::detail
