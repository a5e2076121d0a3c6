// The library's own allocation, which has the same alignment whatever instruction set a file is compiled for.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <new>
#include <string_view>
#include <type_traits>
#include <utility>

#include "fuseflow/core/dims.hpp"
#include "fuseflow/core/dtype.hpp"
#include "fuseflow/core/span.hpp"

namespace fuseflow::detail {

inline constexpr std::size_t buffer_alignment = 64;

/// No machine has this much memory; the limit keeps sums of sizes far from overflow.
inline constexpr std::int64_t max_buffer_bytes = std::int64_t{1} << 48;

/// The bytes that a dense array needs, or -1 if that exceeds `max_buffer_bytes`.
constexpr std::int64_t dense_bytes(DType dtype, const Dims& shape) {
  const std::int64_t count = shape.num_elements();
  if (count < 0 || count > max_buffer_bytes || count * dtype_size(dtype) > max_buffer_bytes) return -1;
  return count * dtype_size(dtype);
}

#if defined(__linux__)
/// It is declared here because <sys/mman.h> takes names such as MAP_TYPE for macros.
int linux_madvise(std::uintptr_t start, std::size_t bytes, int advice) noexcept __asm__("madvise");
#endif

/// Memory that comes from elsewhere, such as a GPU's driver. A Heap outlives what it has given.
class Heap {
 public:
  /// Throws if there is no memory.
  virtual std::byte* allocate(std::size_t bytes) = 0;
  virtual void release(std::byte* memory) noexcept = 0;

  /// Copies from or to the host, and returns when that is done.
  virtual void copy(void* to, const void* from, std::size_t bytes) = 0;

 protected:
  ~Heap() = default;
};

/// Owns uninitialised, aligned bytes.
class Buffer {
 public:
  Buffer() = default;

  /// `data()` is null if there is no memory.
  Buffer(std::size_t bytes, std::nothrow_t) noexcept
      : data_(take(bytes)), size_(data_ != nullptr ? bytes : 0) {}

  explicit Buffer(std::size_t bytes) : Buffer(bytes, std::nothrow) {
    if (data_ == nullptr) fail(Code::ResourceExhausted, "out of memory when allocating ", bytes, " bytes");
  }

  Buffer(DType dtype, const Dims& shape) : Buffer(checked_bytes(dtype, shape)) {}

  Buffer(std::size_t bytes, Heap& heap)
      : data_(heap.allocate(greater_of<std::size_t>(bytes, 1))), size_(bytes), heap_(&heap) {}

  Buffer(Buffer&& other) noexcept
      : data_(std::exchange(other.data_, nullptr)),
        size_(std::exchange(other.size_, 0)),
        heap_(other.heap_) {}

  Buffer& operator=(Buffer other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    std::swap(heap_, other.heap_);
    return *this;
  }

  ~Buffer() {
    if (data_ != nullptr) heap_ != nullptr ? heap_->release(data_) : give_back();
  }

  std::byte* data() const noexcept { return data_; }
  std::size_t size() const noexcept { return size_; }

 private:
  static constexpr std::align_val_t alignment{buffer_alignment};

  /// From this size on it aligns by hand, and notes the padding in the byte before the data. glibc cannot
  /// reuse a freed aligned block for the next of its size, so a heap of them keeps growing.
  static constexpr std::size_t large = 16 << 10;

  FUSEFLOW_NOINLINE static std::byte* take(std::size_t bytes) noexcept {
    if (bytes < large) return static_cast<std::byte*>(::operator new(bytes, alignment, std::nothrow));
    if (bytes > 2 * max_buffer_bytes) return nullptr;
    auto* const block = static_cast<std::byte*>(::operator new(bytes + buffer_alignment, std::nothrow));
    if (block == nullptr) return nullptr;
#if defined(__linux__)
    // Huge pages are several times quicker to touch first, and to look up. The system may refuse them.
    constexpr std::size_t page = 2 << 20, advice = 14;
    if (bytes >= 2 * page)
      linux_madvise((reinterpret_cast<std::uintptr_t>(block) | (page - 1)) + 1, bytes - page, advice);
#endif
    const std::size_t padding = buffer_alignment - reinterpret_cast<std::uintptr_t>(block) % buffer_alignment;
    block[padding - 1] = static_cast<std::byte>(padding);
    return block + padding;
  }

  FUSEFLOW_NOINLINE void give_back() noexcept {
    if (size_ < large) return ::operator delete(data_, alignment);
    ::operator delete(data_ - static_cast<std::size_t>(data_[-1]));
  }

  static std::size_t checked_bytes(DType dtype, const Dims& shape) {
    if (dtype_size(dtype) == 0) fail(Code::Unimplemented, "no array can hold ", dtype, " elements");
    const std::int64_t bytes = dense_bytes(dtype, shape);
    if (bytes < 0) fail(Code::ResourceExhausted, "a ", dtype, " array of shape ", shape, " is too large");
    return static_cast<std::size_t>(bytes);
  }

  std::byte* data_ = nullptr;
  std::size_t size_ = 0;
  Heap* heap_ = nullptr;
};

/// A copy of `count` strings, followed by the text that they then point to.
FUSEFLOW_NOINLINE inline Buffer with_own_text(const void* strings, std::int64_t count) {
  const Span originals(static_cast<const std::string_view*>(strings), static_cast<std::size_t>(count));
  std::size_t bytes = originals.size() * sizeof(std::string_view);
  for (const std::string_view original : originals) bytes += original.size();
  Buffer buffer(bytes);
  auto* copy = reinterpret_cast<std::string_view*>(buffer.data());
  auto* letters = reinterpret_cast<char*>(copy + count);
  for (const std::string_view original : originals) {
    *copy++ = {letters, original.copy(letters, original.size())};
    letters += original.size();
  }
  return buffer;
}

/// Hands out memory that is all freed together: first from a block that the caller lends, usually on
/// the stack, and then from the heap.
class Arena {
 public:
  Arena() = default;
  explicit Arena(Span<std::byte> block) noexcept : next_(block.data()), left_(block.size()) {}
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  ~Arena() {
    if (newest_ != nullptr) release(nullptr);
  }

  /// Returns null if there is no memory.
  std::byte* try_allocate(std::size_t bytes, std::size_t alignment = buffer_alignment) noexcept {
    std::size_t padding = -reinterpret_cast<std::uintptr_t>(next_) & (alignment - 1);
    if (next_ == nullptr || padding + bytes > left_) {
      if (bytes >= own_block) return add_block(bytes);
      if (!grow(bytes)) return nullptr;
      padding = 0;
    }
    left_ -= padding + bytes;
    return std::exchange(next_, next_ + padding + bytes) + padding;
  }

  /// Memory for bookkeeping, which is small enough that running out is fatal.
  FUSEFLOW_NOINLINE void* allocate(std::size_t bytes, std::size_t alignment) {
    std::byte* memory = try_allocate(bytes, alignment);
    if (memory == nullptr) fail(Code::ResourceExhausted, "out of memory");
    return memory;
  }

  /// Value-initialised objects for bookkeeping.
  template <class T>
  Span<T> make(std::size_t count) {
    static_assert(std::is_trivially_destructible_v<T>);
    T* objects =
        static_cast<T*>(allocate(count * sizeof(T), alignof(T)));  // NOLINT(bugprone-sizeof-expression)
    for (std::size_t i = 0; i < count; ++i) new (static_cast<void*>(objects + i)) T();
    return {objects, count};
  }

  template <class T>
  Span<T> copy(Span<const T> items) {
    static_assert(std::is_trivially_copyable_v<T>);
    const std::size_t bytes =
        items.size() * sizeof(T);  // NOLINT(bugprone-sizeof-expression): of pointers too.
    void* memory = allocate(bytes, alignof(T));
    if (bytes > 0) std::memcpy(memory, static_cast<const void*>(items.data()), bytes);
    return {static_cast<T*>(memory), items.size()};
  }

  std::size_t left() const noexcept { return left_; }  ///< In the current block.

  std::size_t heap_bytes() const noexcept {
    std::size_t bytes = 0;
    for (const Block* block = newest_; block != nullptr; block = block->older) bytes += block->memory.size();
    return bytes;
  }

  /// Frees everything, keeping the current heap block for what comes next.
  void reset() noexcept {
    release(current_);
    if (current_ != nullptr) use(current_);
  }

 private:
  /// The header of a heap block, which lives in the memory that it owns.
  struct alignas(buffer_alignment) Block {
    Buffer memory;
    Block* older;
  };

  static constexpr std::size_t smallest_block = 4096;
  static constexpr std::size_t largest_block = std::size_t{1} << 22;

  /// A request this large gets a block to itself, so that the current one stays in use.
  static constexpr std::size_t own_block = 16384;

  FUSEFLOW_NOINLINE std::byte* add_block(std::size_t bytes) noexcept {
    Buffer memory(sizeof(Block) + bytes, std::nothrow);
    std::byte* start = memory.data();
    if (start == nullptr) return nullptr;
    newest_ = new (start) Block{std::move(memory), newest_};
    return start + sizeof(Block);
  }

  FUSEFLOW_COLD bool grow(std::size_t bytes) noexcept {
    const std::size_t doubled = current_ != nullptr ? 2 * current_->memory.size() : smallest_block;
    if (add_block(greater_of(bytes, lesser(doubled, largest_block))) == nullptr) return false;
    use(newest_);
    return true;
  }

  void use(Block* block) noexcept {
    current_ = block;
    next_ = block->memory.data() + sizeof(Block);
    left_ = block->memory.size() - sizeof(Block);
  }

  FUSEFLOW_COLD void release(Block* kept) noexcept {
    while (newest_ != nullptr) {
      Block* block = std::exchange(newest_, newest_->older);
      if (block != kept) const Buffer memory = std::move(block->memory);
    }
    newest_ = kept;
    if (kept != nullptr) kept->older = nullptr;
  }

  std::byte* next_ = nullptr;
  std::size_t left_ = 0;
  Block* newest_ = nullptr;
  Block* current_ = nullptr;
};

}  // namespace fuseflow::detail
