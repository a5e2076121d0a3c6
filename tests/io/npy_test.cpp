// .npy files, spelt out byte by byte as NumPy writes them.
#include <fuseflow/io/npy.hpp>

#include <complex>
#include <filesystem>
#include <string>
#include <vector>

#include "support/catalog.hpp"

namespace ff = fuseflow;
using namespace std::string_literals;
using support::flat;

namespace {

struct Files : support::Folder {
  static std::string npy(const std::string& header, const std::string& data, char version = 1) {
    return "\x93NUMPY"s + version + '\0' + static_cast<char>(header.size() + 1) +
           std::string(version == 1 ? 1 : 3, '\0') + header + '\n' + data;
  }

  ff::AnyArray read(const std::string& descr, const std::string& shape, const std::string& data,
                    bool fortran = false) const {
    return ff::read_npy(file("a.npy", npy("{'descr': '" + descr + "', 'fortran_order': " +
                                              (fortran ? "True" : "False") + ", 'shape': " + shape + ", }  ",
                                          data)));
  }
};

}  // namespace

TEST_CASE_FIXTURE(Files, "either order and either endianness") {
  const ff::AnyArray columns = read("|u1", "(2, 3)", "\1\4\2\5\3\6", true);
  CHECK(columns.shape() == ff::Dims{2, 3});
  CHECK(flat<std::uint8_t>(columns) == std::vector<std::uint8_t>{1, 2, 3, 4, 5, 6});
  CHECK(flat<std::int16_t>(read(">i2", "(2,)", "\1\2\xff\xfe", true)) == std::vector<std::int16_t>{258, -2});
  CHECK(flat<std::int16_t>(read("<i2", "(2,)", "\2\1\xfe\xff")) == std::vector<std::int16_t>{258, -2});
  CHECK(flat<std::complex<float>>(read(">c8", "()", "\x3f\x80\0\0\x40\0\0\0"s))[0] == std::complex(1.f, 2.f));
  CHECK(flat<bool>(read("|b1", "(2,)", "\7\0"s)) == std::vector{true, false});
  CHECK(read("<f8", "(0, 3)", "").shape() == ff::Dims{0, 3});
  CHECK(support::printed(read(">U2", "(1,)", "\0\0\0\xe9\0\0\0\0"s)) == "['\xc3\xa9']");
}

TEST_CASE_FIXTURE(Files, "formats 1 to 3, and headers from other writers") {
  for (const char version : {'\1', '\2', '\3'}) {
    const ff::AnyArray array = ff::read_npy(
        file("a.npy", npy(R"({"shape":(1L,2L),"fortran_order":False,"descr":"i1"})", "\5\6", version)));
    CHECK(support::printed(array) == "[[5 6]]");
  }
}

TEST_CASE_FIXTURE(Files, "what is written is what NumPy writes, and reads back") {
  const std::vector<std::int16_t> values{1, 2};
  ff::write_npy(values, path / "a.npy");
  CHECK(support::contents(path / "a.npy") ==
        npy("{'descr': '<i2', 'fortran_order': False, 'shape': (2,), }" + std::string(60, ' '), "\1\0\2\0"s));
  for (const ff::AnyArray& array :
       {ff::AnyArray(ff::Array<std::string_view>{"", "two"}), ff::AnyArray(ff::DType::Float16, {}),
        ff::AnyArray(ff::DType::Complex128, {2, 0})}) {
    ff::write_npy(array, path / "a.npy");
    CHECK(support::difference(ff::read_npy(path / "a.npy"), array) == "");
  }
  CHECK_FAILS(InvalidArgument, "NumPy has no bfloat16",
              ff::write_npy(ff::AnyArray(ff::DType::BFloat16, {}), path / "a.npy"));
  CHECK(ff::read_npy(path / "a.npy").dtype() == ff::DType::Complex128);
  CHECK_FAILS(FailedPrecondition, "cannot write", ff::write_npy(values, path / "absent" / "a.npy"));
  CHECK(std::distance(std::filesystem::directory_iterator(path), {}) == 1);
}

TEST_CASE_FIXTURE(Files, "a bad .npy file is refused with its cause") {
  CHECK_FAILS(NotFound, "absent.npy", ff::read_npy(path / "absent.npy"));
  CHECK_FAILS(InvalidArgument, ".npz archive", ff::read_npy(file("a.npy", "PK\3\4")));
  CHECK_FAILS(InvalidArgument, "a.npy': it is truncated", read("<f4", "(1000000000000,)", "1234"));
  CHECK_FAILS(InvalidArgument, "truncated", read("<f4", "(4294967296, 4294967296)", "1234"));
  CHECK_FAILS(InvalidArgument, "no dtype matches its '|O'", read("|O", "()", "12345678"));
  CHECK_FAILS(InvalidArgument, "no dtype matches", read("<f16", "()", std::string(16, '1')));
  CHECK_FAILS(InvalidArgument, "malformed", read("<f4", "(-1,)", ""));
  CHECK_FAILS(InvalidArgument, "at most 12", read("|u1", "(1,1,1,1,1,1,1,1,1,1,1,1,1)", "1"));
  CHECK_FAILS(InvalidArgument, "records", ff::read_npy(file("a.npy", npy("{'descr': [('a', '<f4')]}", ""))));
  CHECK_FAILS(ResourceExhausted, "the limit is 3", ff::read_npy(path / "a.npy", {.max_file_bytes = 3}));
  const std::string whole = npy("{'descr': '<f4', 'fortran_order': False, 'shape': (1,)}", "1234");
  for (std::size_t size = 0; size < whole.size(); ++size)
    CHECK_FAILS(InvalidArgument, "a.npy", ff::read_npy(file("a.npy", whole.substr(0, size))));
}
