// Files that replace others whole, or not at all.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstdio>
#include <filesystem>
#include <random>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "fuseflow/core/error.hpp"

namespace fuseflow::detail {

inline std::error_code last_error() { return {errno, std::generic_category()}; }

[[noreturn]] inline void refuse_write(const std::filesystem::path& path, std::error_code error) {
  fail(Code::FailedPrecondition, "cannot write '", path.string(), "': ", error.message());
}

/// An open file or folder. It has no buffer, which a child of `fork` would write a second time. Whatever
/// fails leaves the reason in `errno`.
class Descriptor {
 public:
  Descriptor() = default;
  Descriptor(const std::filesystem::path& path, int flags)
      : number_(::open(path.c_str(), flags | O_CLOEXEC, 0666)) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}

  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }

  ~Descriptor() {
    if (is_open()) ::close(number_);
  }

  bool is_open() const { return number_ >= 0; }
  int number() const { return number_; }

  bool write(std::string_view bytes) const {
    while (!bytes.empty()) {
      const ssize_t count = ::write(number_, bytes.data(), lesser(bytes.size(), most_at_once));
      if (count < 0 && errno != EINTR) return false;
      if (count > 0) bytes.remove_prefix(static_cast<std::size_t>(count));
    }
    return true;
  }

  /// Any number of threads may read at once.
  bool read(char* to, std::size_t size, off_t offset) const {
    for (std::size_t done = 0; done < size;) {
      const ssize_t count =
          ::pread(number_, to + done, lesser(size - done, most_at_once), offset + static_cast<off_t>(done));
      if (count == 0 || (count < 0 && errno != EINTR)) return false;
      if (count > 0) done += static_cast<std::size_t>(count);
    }
    return true;
  }

  /// Waits until a file's bytes, or a folder's names, are on the disk.
  bool sync() const { return ::fsync(number_) == 0; }

 private:
  static constexpr std::size_t most_at_once = 1 << 30;  ///< macOS refuses 2 GiB.

  int number_ = -1;
};

/// The folder that a path is in, even if it names none.
inline std::filesystem::path folder_of(const std::filesystem::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

/// A file that is written as `PATH.NUMBER.part`, and is removed unless `commit` gives it its own name.
class NewFile {
 public:
  explicit NewFile(std::filesystem::path path)
      : path_(std::move(path)),
        part_(text(path_.string(), ".", std::random_device()(), ending)),
        file_(part_, O_WRONLY | O_CREAT | O_EXCL) {
    check(file_.is_open());
  }

  NewFile(const NewFile&) = delete;
  NewFile& operator=(const NewFile&) = delete;

  ~NewFile() {
    if (!part_.empty()) ::unlink(part_.c_str());
  }

  /// The name that a part is to have, or nothing if `name` is not that of a part.
  static std::string_view intended_name(std::string_view name) {
    if (!name.ends_with(ending)) return {};
    name.remove_suffix(ending.size());
    const std::size_t dot = name.find_last_not_of("0123456789");
    return dot != name.npos && dot + 1 < name.size() && name[dot] == '.' ? name.substr(0, dot) : "";
  }

  void append(std::string_view bytes) { check(file_.write(bytes)); }

  /// In place of `append`: takes all the bytes of another, without a copy if the file system has links.
  void duplicate(const NewFile& other) {
    ::unlink(part_.c_str());
    std::error_code error;
    create_hard_link(other.part_, part_, error);
    if (error) copy_file(other.part_, part_, error);
    if (error) refuse_write(path_, error);
    check((file_ = Descriptor(part_, O_WRONLY)).is_open());
  }

  void sync() { check(file_.sync()); }

  void commit() {
    check(::rename(part_.c_str(), path_.c_str()) == 0);
    part_.clear();
  }

 private:
  static constexpr std::string_view ending = ".part";

  void check(bool succeeded) const {
    if (!succeeded) refuse_write(path_, last_error());
  }

  std::filesystem::path path_;
  std::filesystem::path part_;
  Descriptor file_;
};

/// A file that is there already, or that a link leads to, stays whole unless the new one is. Devices and
/// pipes are written through.
inline void write_file(const std::filesystem::path& path, std::string_view bytes) {
  std::error_code error;
  const bool is_link = is_symlink(path, error);
  // Such as /dev/stdout, which stands for an open file and not for its name.
  const bool is_system_link =
      is_link && (path.string().starts_with("/dev/") || path.string().starts_with("/proc/"));
  if (is_regular_file(path, error) ? !is_system_link : !is_link && !exists(path, error)) {
    NewFile file(is_link ? canonical(path, error) : path);
    file.append(bytes);
    return file.commit();
  }
  const Descriptor file(path, O_WRONLY | O_CREAT | O_TRUNC);
  if (!file.is_open() || !file.write(bytes)) refuse_write(path, last_error());
}

}  // namespace fuseflow::detail
