#include "idx.hpp"

#include <doctest/doctest.h>

#include <fstream>
#include <random>

namespace {

namespace fs = std::filesystem;

// A temporary folder that starts with two valid images and their labels.
class Folder {
 public:
  const fs::path path = fs::temp_directory_path() / ("idx_test_" + std::to_string(std::random_device{}()));
  const fs::path images = path / "train-images-idx3-ubyte";
  const fs::path labels = path / "train-labels-idx1-ubyte";
  const fs::path zipped_images = path / "train-images-idx3-ubyte.gz";
  const std::string pixels = std::string(784, '\1') + std::string(784, '\2');

  Folder() {
    create_directory(path);
    write(images, {0x803, 2, 28, 28}, pixels);
    write(labels, {0x801, 2}, "\3\7");
  }
  ~Folder() { remove_all(path); }

  static void write(const fs::path& file, std::initializer_list<std::uint32_t> header,
                    const std::string& body) {
    gzFile stream = gzopen(file.string().c_str(), file.extension() == ".gz" ? "wb" : "wbT");
    for (const std::uint32_t number : header) {
      for (const int shift : {24, 16, 8, 0}) gzputc(stream, static_cast<std::uint8_t>(number >> shift));
    }
    gzwrite(stream, body.data(), body.size());
    gzclose(stream);
  }

  void check_refused(const fs::path& file, const std::string& fault) const {
    const std::string message = file.string() + ": " + fault;
    CHECK_THROWS_WITH_AS(idx::read_images(path, "train"), message.c_str(), std::runtime_error);
  }
};

TEST_CASE_FIXTURE(Folder, "plain and gzipped files read alike") {
  SUBCASE("plain") {}
  SUBCASE("gzipped") {
    remove(images);
    write(zipped_images, {0x803, 2, 28, 28}, pixels);
  }
  const idx::LabelledImages read = idx::read_images(path, "train");
  CHECK(read.count == 2);
  CHECK(read.pixels == std::vector<std::uint8_t>(pixels.begin(), pixels.end()));
  CHECK(read.labels == std::vector<std::uint8_t>{3, 7});
}

TEST_CASE_FIXTURE(Folder, "a missing file is named") {
  remove(labels);
  check_refused(labels, "not found, with or without .gz");
}

TEST_CASE_FIXTURE(Folder, "a file of the wrong length is refused") {
  write(images, {0x803, 2}, "");
  check_refused(images, "is truncated");
  write(images, {0x803, 2, 28, 28}, pixels.substr(1));
  check_refused(images, "is truncated");
  write(images, {0x803, 2, 28, 28}, pixels + "!");
  check_refused(images, "holds more data than its header declares");
}

TEST_CASE_FIXTURE(Folder, "a damaged gzip stream is refused") {
  write(zipped_images, {0x803, 2, 28, 28}, pixels);
  const auto checksum_offset = static_cast<std::streamoff>(file_size(zipped_images) - 8);
  std::fstream(zipped_images, std::ios::in | std::ios::out | std::ios::binary).seekp(checksum_offset)
      << "oops";
  check_refused(zipped_images, "is corrupt");
  resize_file(zipped_images, checksum_offset);
  check_refused(zipped_images, "is truncated");
}

TEST_CASE_FIXTURE(Folder, "images of another kind are refused") {
  write(images, {0x801, 2}, "\3\7");
  check_refused(images, "is not an IDX file of unsigned bytes with rank 3");
  write(images, {0x803, 2, 14, 56}, pixels);
  check_refused(images, "holds images of 14x56 pixels, expected 28x28");
  write(images, {0x803, 0, 28, 28}, "");
  check_refused(images, "holds no images");
}

TEST_CASE_FIXTURE(Folder, "labels must fit the images and the classes") {
  write(labels, {0x801, 1}, "\3");
  check_refused(labels, "holds 1 labels for 2 images");
  write(labels, {0x801, 2}, "\3\12");
  check_refused(labels, "holds the label 10, expected 0 to 9");
}

TEST_CASE_FIXTURE(Folder, "an absurd declared size is refused") {
  write(images, {0x803, 4'000'000'000, 28, 28}, pixels);
  write(labels, {0x801, 4'000'000'000}, "\3\7");
  check_refused(images, "declares 3136000000000 bytes, over the limit of 4 GiB");
}

}  // namespace
