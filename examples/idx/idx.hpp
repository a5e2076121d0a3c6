// Reads data sets in MNIST's IDX format, gzipped or not. Every fault throws std::runtime_error.
#pragma once

#include <zlib.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace idx {

inline constexpr std::int64_t image_side = 28;
inline constexpr std::int64_t pixels_per_image = image_side * image_side;
inline constexpr std::int64_t class_count = 10;

struct LabelledImages {
  std::int64_t count = 0;            // at least 1
  std::vector<std::uint8_t> pixels;  // [count, pixels_per_image]
  std::vector<std::uint8_t> labels;  // [count], each below class_count
};

struct Dataset {
  LabelledImages train;
  LabelledImages test;
};

namespace detail {

// An open IDX file of unsigned bytes.
class File {
 public:
  // Opens `name`.gz, or else `name`, and checks that it holds bytes in `rank` dimensions.
  File(const std::filesystem::path& folder, const std::string& name, std::uint8_t rank)
      : path_(folder / (name + ".gz")) {
    if (!exists(path_)) path_ = folder / name;
    if (!exists(path_)) fail("not found, with or without .gz");
    stream_.reset(gzopen(path_.string().c_str(), "rb"));  // zlib passes plain files through
    if (!stream_) fail("cannot be opened");

    constexpr std::uint32_t unsigned_bytes = 0x0800;
    if (read_number() != (unsigned_bytes | rank)) {
      fail("is not an IDX file of unsigned bytes with rank " + std::to_string(rank));
    }
  }

  std::uint32_t read_number() {
    std::array<std::uint8_t, 4> big_endian{};
    read_exactly(big_endian.data(), big_endian.size());
    std::uint32_t number = 0;
    for (const std::uint8_t byte : big_endian) number = number << 8 | byte;
    return number;
  }

  // The rest of the file, which must be `size` bytes. Memory grows with what is there, not with `size`.
  std::vector<std::uint8_t> read_body(std::int64_t size) {
    constexpr std::int64_t largest_size = std::int64_t{1} << 32;
    constexpr std::int64_t chunk_size = std::int64_t{1} << 20;
    if (size > largest_size) fail("declares " + std::to_string(size) + " bytes, over the limit of 4 GiB");

    std::vector<std::uint8_t> body;
    for (std::int64_t start = 0; start < size; start += chunk_size) {
      const std::int64_t length = std::min(chunk_size, size - start);
      body.resize(start + length);
      read_exactly(body.data() + start, length);
    }
    // Reading on to the end also makes zlib verify its checksum.
    std::uint8_t extra = 0;
    if (read_some(&extra, 1) != 0) fail("holds more data than its header declares");
    return body;
  }

  [[noreturn]] void fail(const std::string& fault) const {
    throw std::runtime_error(path_.string() + ": " + fault);
  }

 private:
  int read_some(std::uint8_t* destination, unsigned size) {
    const int length = gzread(stream_.get(), destination, size);
    int status = Z_OK;
    gzerror(stream_.get(), &status);
    if (status == Z_BUF_ERROR) fail("is truncated");
    if (status != Z_OK) fail(status == Z_DATA_ERROR ? "is corrupt" : "cannot be read");
    return length;
  }

  void read_exactly(std::uint8_t* destination, std::int64_t size) {
    if (read_some(destination, static_cast<unsigned>(size)) != size) fail("is truncated");
  }

  std::filesystem::path path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> stream_{nullptr, gzclose};
};

}  // namespace detail

// Reads <prefix>-images-idx3-ubyte and <prefix>-labels-idx1-ubyte.
inline LabelledImages read_images(const std::filesystem::path& folder, const std::string& prefix) {
  using std::to_string;

  detail::File images(folder, prefix + "-images-idx3-ubyte", 3);
  const std::int64_t count = images.read_number();
  const std::int64_t height = images.read_number();
  const std::int64_t width = images.read_number();
  if (count == 0) images.fail("holds no images");
  if (height != image_side || width != image_side) {
    images.fail("holds images of " + to_string(height) + "x" + to_string(width) + " pixels, expected 28x28");
  }

  detail::File labels(folder, prefix + "-labels-idx1-ubyte", 1);
  if (const std::int64_t declared = labels.read_number(); declared != count) {
    labels.fail("holds " + to_string(declared) + " labels for " + to_string(count) + " images");
  }

  LabelledImages result{count, images.read_body(count * pixels_per_image), labels.read_body(count)};
  if (const int largest = std::ranges::max(result.labels); largest >= class_count) {
    labels.fail("holds the label " + to_string(largest) + ", expected 0 to 9");
  }
  return result;
}

// Reads the four files of MNIST or Fashion-MNIST, under their usual names.
inline Dataset read_dataset(const std::filesystem::path& folder) {
  return {read_images(folder, "train"), read_images(folder, "t10k")};
}

}  // namespace idx
