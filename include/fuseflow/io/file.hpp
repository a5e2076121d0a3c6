// Whole files in and out.
#pragma once

#include <cerrno>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <fstream>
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

/// A file that is there already stays whole unless the new one is. Devices, pipes and links are written
/// through.
inline void write_file(const std::filesystem::path& path, std::string_view bytes) {
  namespace fs = std::filesystem;
  std::error_code error;
  const fs::file_status status = fs::symlink_status(path, error);
  const bool replaces = !fs::exists(status) || fs::is_regular_file(status);
  const fs::path target = replaces ? fs::path(path) += text(".", std::random_device()(), ".part") : path;
  std::ofstream file(target, std::ios::binary);
  file.write(bytes.data(), static_cast<std::streamsize>(bytes.size()));
  file.close();
  error = file ? std::error_code() : std::error_code(errno, std::generic_category());
  if (file && replaces) fs::rename(target, path, error);
  if (file && !error) return;
  const std::string reason = error.message();
  if (replaces) fs::remove(target, error);
  fail(Code::FailedPrecondition, "cannot write '", path.string(), "': ", reason);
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
