// Whole files in and out.
#pragma once

#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <memory>
#include <random>
#include <string>
#include <string_view>
#include <system_error>

#include "fuseflow/core/error.hpp"

namespace fuseflow::detail {

inline std::string read_file(const std::filesystem::path& path, std::int64_t max_bytes) {
  std::error_code error;
  const std::uintmax_t size = std::filesystem::file_size(path, error);
  if (error) {
    fail(error == std::errc::no_such_file_or_directory ? Code::NotFound : Code::InvalidArgument,
         "cannot read '", path.string(), "': ", error.message());
  }
  if (size > static_cast<std::uintmax_t>(max_bytes)) {
    fail(Code::ResourceExhausted, "'", path.string(), "' has ", size, " bytes, and the limit is ", max_bytes);
  }
  std::string bytes(size, '\0');
  if (!std::ifstream(path, std::ios::binary).read(bytes.data(), static_cast<std::streamsize>(size))) {
    fail(Code::InvalidArgument, "cannot read '", path.string(), "': ", std::strerror(errno));
  }
  return bytes;
}

struct FileCloser {
  void operator()(std::FILE* file) const { std::fclose(file); }
};

using File = std::unique_ptr<std::FILE, FileCloser>;

/// With `syncs`, it waits until the bytes are on the disk. If it fails, `errno` says why.
inline bool write_bytes(std::FILE* file, std::string_view bytes, bool syncs) {
  const bool written = bytes.empty() || std::fwrite(bytes.data(), 1, bytes.size(), file) == bytes.size();
  return written && std::fflush(file) == 0 && (!syncs || fsync(fileno(file)) == 0);
}

/// Makes a rename outlast a power cut, on the file systems that can.
inline void sync_folder(const std::filesystem::path& path) {
  if (const File folder(std::fopen(path.c_str(), "r")); folder != nullptr) fsync(fileno(folder.get()));
}

/// A file that is there already stays whole unless the new one is. Devices, pipes and links are written
/// through.
inline void write_file(const std::filesystem::path& path, std::string_view bytes, bool syncs = false) {
  namespace fs = std::filesystem;
  std::error_code error;
  const fs::file_status status = fs::symlink_status(path, error);
  const bool replaces = !fs::exists(status) || fs::is_regular_file(status);
  const fs::path target = replaces ? fs::path(path) += text(".", std::random_device()(), ".part") : path;
  const File file(std::fopen(target.c_str(), "wb"));
  const bool is_written = file != nullptr && write_bytes(file.get(), bytes, syncs && replaces);
  error = is_written ? std::error_code() : std::error_code(errno, std::generic_category());
  if (is_written && replaces) fs::rename(target, path, error);
  if (is_written && !error) return syncs ? sync_folder(fs::absolute(path).parent_path()) : void();
  const std::string reason = error.message();
  if (replaces) fs::remove(target, error);
  fail(Code::FailedPrecondition, "cannot write '", path.string(), "': ", reason);
}

/// Makes a folder and those above it, unless they exist.
inline void make_folder(const std::filesystem::path& path) {
  std::error_code error;
  if (!path.empty()) std::filesystem::create_directories(path, error);
  if (error)
    fail(Code::FailedPrecondition, "cannot make the folder '", path.string(), "': ", error.message());
}

/// Appends a number as its bytes, the lowest first.
inline void append_fixed(std::string& to, auto number) {
  to.append(reinterpret_cast<const char*>(&number), sizeof number);
}

template <class T>
T fixed_at(std::string_view bytes, std::size_t offset) {
  T number;
  std::memcpy(&number, bytes.data() + offset, sizeof number);
  return number;
}

/// Puts the file's name before the message of any Error.
auto naming_file(const std::filesystem::path& path, const auto& action) {
  try {
    return action();
  } catch (const Error& error) {
    fail(error.code(), "'", path.string(), "': ", error.what());
  }
}

/// Appends a code point as UTF-8.
inline void append_utf8(std::string& to, char32_t code) {
  if (code > 0x10ffff || (code >= 0xd800 && code < 0xe000))
    fail(Code::InvalidArgument, "no character has the number ", std::uint32_t{code});
  const std::u8string encoded = std::filesystem::path(std::u32string(1, code)).u8string();
  to.append(encoded.begin(), encoded.end());
}

}  // namespace fuseflow::detail
