// Working memory of any size, for the kernels that may allocate.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <utility>
#include <vector>

#include "fuseflow/core/memory.hpp"
#include "fuseflow/core/per_thread.hpp"

namespace fuseflow::detail {

/// Keeps the memory that comes back to it by size, so that work which repeats takes no more from its arena.
class Recycler {
 public:
  /// While one lives, the kernels on its thread take their working memory from a Recycler.
  class Loan {
   public:
    explicit Loan(Recycler& recycler) noexcept : outer_(std::exchange(on_loan(), &recycler)) {}
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;
    ~Loan() { on_loan() = outer_; }

   private:
    Recycler* outer_;
  };

  explicit Recycler(Arena& arena) noexcept : arena_(arena) {}

  static Recycler*& on_loan() noexcept {
    static thread_local constinit Recycler* recycler = nullptr;
    return recycler;
  }

  /// Null if there is no memory.
  std::byte* take(std::size_t bytes) noexcept {
    if (bytes > max_buffer_bytes) return nullptr;
    Spare*& first = spares_[class_of(bytes)];
    if (first == nullptr) return arena_.try_allocate(bytes);
    return reinterpret_cast<std::byte*>(std::exchange(first, first->next));
  }

  void give_back(void* memory, std::size_t bytes) noexcept {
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

/// Takes from the Recycler that was on loan when it was made, or else from the heap.
template <class T>
struct ScratchAllocator {
  using value_type = T;

  ScratchAllocator() = default;

  template <class U>
  ScratchAllocator(const ScratchAllocator<U>& other) noexcept : recycler(other.recycler) {}

  T* allocate(std::size_t count) {
    if (recycler == nullptr) return std::allocator<T>().allocate(count);
    std::byte* const memory = recycler->take(count * sizeof(T));  // NOLINT(bugprone-sizeof-expression)
    if (memory == nullptr) fail(Code::ResourceExhausted, "out of memory");
    return reinterpret_cast<T*>(memory);
  }

  void deallocate(T* memory, std::size_t count) noexcept {
    if (recycler == nullptr) return std::allocator<T>().deallocate(memory, count);
    recycler->give_back(static_cast<void*>(memory), count * sizeof(T));  // NOLINT(bugprone-sizeof-expression)
  }

  friend bool operator==(ScratchAllocator a, ScratchAllocator b) = default;

  Recycler* recycler = Recycler::on_loan();
};

/// It must end within its kernel's call, and only the thread that made it may change its size.
template <class T>
using ScratchVector = std::vector<T, ScratchAllocator<T>>;

/// Uninitialised, aligned bytes. Without a Recycler, each thread keeps the last for its next kernel, unless
/// it is large.
class Scratch {
 public:
  explicit Scratch(std::int64_t bytes) : bytes_(static_cast<std::size_t>(bytes)) {
    if (bytes_ == 0) return;
    if (lender_.recycler != nullptr) {
      data_ = lender_.allocate(bytes_);
      return;
    }
    buffer_ = std::move(kept().get());
    if (buffer_.size() < bytes_) buffer_ = Buffer(bytes_);
    data_ = buffer_.data();
  }

  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  ~Scratch() {
    if (bytes_ == 0) return;
    if (lender_.recycler != nullptr) {
      lender_.deallocate(data_, bytes_);
    } else if (buffer_.size() <= most_kept && !kept().has_ended()) {
      kept().get() = std::move(buffer_);
    }
  }

  /// Null if it has no bytes.
  std::byte* data() const noexcept { return data_; }

 private:
  static constexpr std::size_t most_kept = 16 << 20;

  static PerThread<Buffer>& kept() {
    static thread_local constinit PerThread<Buffer> buffer;
    return buffer;
  }

  ScratchAllocator<std::byte> lender_;
  std::size_t bytes_;
  std::byte* data_ = nullptr;
  Buffer buffer_;
};

}  // namespace fuseflow::detail
