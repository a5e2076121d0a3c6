// A .npy file, which if it reads must also be written and read back alike.
#include <fuseflow/io/npy.hpp>

#include "fuzz/target.hpp"

namespace ff = fuseflow;

std::vector<std::string> fuzz::seeds() {
  std::vector<std::string> files;
  for (const char* descr : {"<f4", ">f8", "<f2", "|b1", ">i2", "<u8", ">c8", "|S3", "<U1", ">U2"}) {
    for (const char* rest : {"False, 'shape': (), }", "True, 'shape': (2, 1L, 3)}", "True,'shape':(0,9)}"}) {
      const auto header = ff::detail::text("{'descr': '", descr, "', 'fortran_order': ", rest, "\n");
      const bool is_old = files.size() % 2 == 0;
      std::string file = "\x93NUMPY";
      file += {is_old ? '\1' : '\3', 0, static_cast<char>(header.size()), 0};
      files.push_back(file.append(is_old ? 0 : 2, '\0').append(header).append(64, '\0'));
    }
  }
  return files;
}

void fuzz::consume(std::string_view input) {
  const ff::AnyArray array = ff::detail::parse_npy(std::string(input));
  const std::string written = ff::detail::npy_bytes(array);
  std::string again;
  succeeds([&] { again = ff::detail::npy_bytes(ff::detail::parse_npy(written)); });
  expect(again == written, "what is written reads back");
}

/// Lengthens a number in the header, and the header with it.
bool fuzz::mutate(std::string& input, std::mt19937& random) {
  const std::size_t digit = input.find_first_of("0123456789", 12 + random() % 64);
  if (digit == input.npos || random() % 4 != 0) return false;
  const std::string more = std::to_string(random() >> random() % 32);
  input.insert(digit, more);
  input[8] = static_cast<char>(input[8] + std::ssize(more));
  return true;
}
