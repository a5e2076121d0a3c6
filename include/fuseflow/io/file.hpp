// Reading and writing whole files.
#pragma once

#include <cerrno>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>
#include <system_error>

#include "fuseflow/core/error.hpp"
#include "fuseflow/io/new_file.hpp"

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

/// Makes a folder and those above it, unless they exist.
inline void make_folder(const std::filesystem::path& path) {
  std::error_code error;
  if (!path.empty()) std::filesystem::create_directories(path, error);
  if (error)
    fail(Code::FailedPrecondition, "cannot make the folder '", path.string(), "': ", error.message());
}

/// Appends a number as little-endian bytes.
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

}  // namespace fuseflow::detail
