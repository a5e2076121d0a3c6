// What scatters are about to overwrite in an array, so that they can be undone without a copy of all of it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vector>

namespace fuseflow::detail {

class Journal {
 public:
  /// Where the array is from now on.
  void follow(const std::byte* array) { array_ = array; }

  void save(std::int64_t offset, std::int64_t bytes) {
    const Entry entry{static_cast<std::size_t>(offset), static_cast<std::size_t>(bytes)};
    const std::size_t start = log_.size();
    log_.resize(start + entry.bytes + sizeof entry);
    std::memcpy(log_.data() + start, array_ + offset, entry.bytes);
    std::memcpy(log_.data() + start + entry.bytes, &entry, sizeof entry);
  }

  /// Puts back all that was saved, the newest first.
  void undo(std::byte* array) const noexcept {
    for (std::size_t end = log_.size(); end > 0;) {
      Entry entry{};
      std::memcpy(&entry, log_.data() + (end -= sizeof entry), sizeof entry);
      std::memcpy(array + entry.offset, log_.data() + (end -= entry.bytes), entry.bytes);
    }
  }

  std::size_t bytes() const noexcept { return log_.size(); }
  void clear() noexcept { log_.clear(); }

 private:
  struct Entry {
    std::size_t offset;
    std::size_t bytes;
  };

  const std::byte* array_ = nullptr;
  std::vector<std::byte> log_;  ///< Each Entry follows its bytes.
};

}  // namespace fuseflow::detail
