// NumPy's .npy files.
#pragma once

// Some standard headers do not survive these macros of <windows.h>.
#pragma push_macro("min")
#pragma push_macro("max")
#undef min
#undef max

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "fuseflow/core/utf8.hpp"
#include "fuseflow/graph/add_node.hpp"
#include "fuseflow/io/file.hpp"

#pragma pop_macro("max")
#pragma pop_macro("min")

namespace fuseflow {
namespace detail {

inline constexpr std::string_view npy_magic = "\x93NUMPY";
inline constexpr char native_order = std::endian::native == std::endian::little ? '<' : '>';

/// NumPy's letter for the kind of a dtype, or 0 if it has none.
constexpr char npy_kind(DType dtype) {
  const std::string_view name = dtype_name(dtype);
  if (dtype_size(dtype) == 0 || dtype == DType::BFloat16 || dtype == DType::Resource) return 0;
  return dtype == DType::String ? 'S' : name[0];
}

/// The Python dictionary at the start of a file.
class NpyHeader {
 public:
  explicit NpyHeader(std::string_view source) : rest_(source) {
    expect("{");
    int keys = 0;
    for (; !skip("}"); skip(",")) {
      const std::string_view key = quoted();
      expect(":");
      if (key == "descr") {
        if (skip("[")) fail(Code::InvalidArgument, "it holds records, which no tensor can");
        descr = quoted();
      } else if (key == "fortran_order") {
        fortran_order = skip("True");
        if (!fortran_order) expect("False");
      } else if (key == "shape") {
        read_shape();
      } else {
        refuse();
      }
      keys |= key == "descr" ? 1 : key == "shape" ? 2 : 4;
    }
    if (keys != 7) refuse();
  }

  std::string_view descr;
  bool fortran_order = false;
  Dims shape;

 private:
  [[noreturn]] void refuse() const {
    fail(Code::InvalidArgument, "its header is malformed, before: ", rest_.substr(0, 20));
  }

  bool skip(std::string_view word) {
    rest_.remove_prefix(lesser(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    if (!rest_.starts_with(word)) return false;
    rest_.remove_prefix(word.size());
    return true;
  }

  void expect(std::string_view word) {
    if (!skip(word)) refuse();
  }

  std::string_view quoted() {
    const std::size_t end = skip("'") ? rest_.find('\'') : skip("\"") ? rest_.find('"') : rest_.npos;
    if (end == rest_.npos) refuse();
    return std::exchange(rest_, rest_.substr(end + 1)).substr(0, end);
  }

  void read_shape() {
    shape = {};
    for (expect("("); !skip(")"); skip(",")) {
      std::int64_t extent = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), extent);
      if (error != std::errc() || extent < 0) refuse();
      rest_.remove_prefix(static_cast<std::size_t>(end - rest_.data()));
      skip("L");  // Python 2 marks long integers.
      shape.push_back(extent);
    }
  }

  std::string_view rest_;
};

/// Fixed-width strings of bytes, or of 4-byte code points, without their trailing zeros.
inline AnyArray npy_strings(std::string_view data, std::size_t width, bool is_unicode, const Dims& shape,
                            const Dims& strides) {
  std::vector<std::string> strings(data.size() / width);
  std::vector<std::string_view> views;
  for (std::string& string : strings) {
    if (!is_unicode) string = data.substr(0, width);
    for (std::size_t at = 0; is_unicode && at < width; at += 4) {
      char32_t code = 0;
      std::memcpy(&code, data.data() + at, 4);
      append_utf8(string, code);
    }
    views.emplace_back(string.erase(string.find_last_not_of('\0') + 1));
    data.remove_prefix(width);
  }
  return copy_of({DType::String, views.data(), shape, strides});
}

inline AnyArray npy_elements(const NpyHeader& header, std::string data) {
  const std::string_view descr = header.descr.substr(header.descr.find_first_of("<>|=") == 0 ? 1 : 0);
  const char kind = descr.empty() ? '?' : descr[0];
  int width = 0;
  if (descr.size() < 2 || std::from_chars(descr.data() + 1, descr.data() + descr.size(), width).ptr !=
                              descr.data() + descr.size())
    width = 0;
  DType dtype = kind == 'S' || kind == 'U' ? DType::String : DType{};
  for (std::size_t number = 1; number < dtype_count; ++number) {
    if (npy_kind(static_cast<DType>(number)) == kind && dtype_infos[number].bytes == width)
      dtype = static_cast<DType>(number);
  }
  if (dtype == DType{} || width < 1) fail(Code::InvalidArgument, "no dtype matches its '", header.descr, "'");

  const std::int64_t size = std::int64_t{width} * (kind == 'U' ? 4 : 1);
  const std::int64_t count = header.shape.num_elements();
  if (count < 0 || count > std::ssize(data) / size) {
    fail(Code::InvalidArgument, "it is truncated: ", data.size(), " bytes cannot hold '", header.descr,
         "' of shape ", header.shape);
  }
  data.resize(static_cast<std::size_t>(count * size));
  if (header.descr[0] == (native_order == '<' ? '>' : '<') && kind != 'S') {
    const int word = kind == 'U' ? 4 : kind == 'c' ? width / 2 : width;
    for (auto first = data.begin(); first != data.end(); first += word) std::reverse(first, first + word);
  }
  if (kind == 'b')
    std::transform(data.begin(), data.end(), data.begin(), [](char byte) { return byte != 0; });

  Dims strides = row_major_strides(header.shape);
  for (int axis = 0; header.fortran_order && axis < strides.rank(); ++axis)
    strides[axis] = axis == 0 ? 1 : strides[axis - 1] * header.shape[axis - 1];
  if (dtype == DType::String)
    return npy_strings(data, static_cast<std::size_t>(size), kind == 'U', header.shape, strides);
  return copy_of({dtype, data.data(), header.shape, strides});
}

inline AnyArray parse_npy(std::string bytes) {
  if (bytes.starts_with("PK")) fail(Code::InvalidArgument, "it is an .npz archive, not one .npy array");
  if (!bytes.starts_with(npy_magic)) fail(Code::InvalidArgument, "it is not an .npy file");
  const int version = bytes.size() > 6 ? static_cast<unsigned char>(bytes[6]) : 1;
  if (version < 1 || version > 3) fail(Code::InvalidArgument, "its format, ", version, ", is not 1, 2 or 3");
  const std::size_t start = version == 1 ? 10 : 12;
  std::size_t length = 0;
  for (std::size_t at = lesser(start, bytes.size()); at > 8; --at)
    length = length << 8 | static_cast<unsigned char>(bytes[at - 1]);
  if (bytes.size() < start + length) fail(Code::InvalidArgument, "it is truncated in its header");
  const std::string header = bytes.substr(start, length);
  bytes.erase(0, start + length);
  return npy_elements(NpyHeader(header), std::move(bytes));
}

inline std::string npy_bytes(const AnyArray& array) {
  if (!array.has_value()) fail(Code::InvalidArgument, "the array has no value");
  const char kind = npy_kind(array.dtype());
  if (kind == 0) fail(Code::InvalidArgument, "NumPy has no ", array.dtype(), "; cast the array first");
  const Span strings(static_cast<const std::string_view*>(array.data()),
                     kind == 'S' ? static_cast<std::size_t>(array.size()) : 0);
  auto width = static_cast<std::size_t>(kind == 'S' ? 1 : dtype_size(array.dtype()));
  for (const std::string_view string : strings) {
    if (string.ends_with('\0'))
      fail(Code::InvalidArgument, "NumPy cannot hold a string that ends in a zero byte");
    width = greater_of(width, string.size());
  }
  std::string header = text("{'descr': '", std::string{width == 1 || kind == 'S' ? '|' : native_order, kind},
                            width, "', 'fortran_order': False, 'shape': ", array.shape(), ", }");
  header.resize(round_up<std::size_t>(header.size() + 11, 64) - 11, ' ');
  header += '\n';
  std::string bytes = text(
      npy_magic, std::string{1, 0, static_cast<char>(header.size()), static_cast<char>(header.size() >> 8)},
      header);
  if (kind != 'S')
    bytes.append(static_cast<const char*>(array.data()), static_cast<std::size_t>(array.size()) * width);
  for (const std::string_view string : strings) bytes.append(string).append(width - string.size(), '\0');
  return bytes;
}

}  // namespace detail

struct NpyOptions {
  std::int64_t max_file_bytes = std::int64_t{1} << 36;
};

/// Reads a .npy file of version 1 to 3, in C or Fortran order and either endianness. Unicode strings become
/// UTF-8.
inline AnyArray read_npy(const std::filesystem::path& path, NpyOptions options = {}) {
  std::string bytes = detail::read_file(path, options.max_file_bytes);
  return detail::naming_file(path, [&] { return detail::parse_npy(std::move(bytes)); });
}

inline void write_npy(const AnyArray& array, const std::filesystem::path& path) {
  detail::write_file(path, detail::naming_file(path, [&] { return detail::npy_bytes(array); }));
}

/// Writes a view or a container as a .npy file.
template <Viewable C>
void write_npy(const C& container, const std::filesystem::path& path) {
  write_npy(detail::copy_of(fuseflow::view(container)), path);
}

}  // namespace fuseflow
