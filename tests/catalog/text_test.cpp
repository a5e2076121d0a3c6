// The typed functions on strings, and the limits of regular expressions.
#include <fuseflow/catalog/text.hpp>

#include <string>
#include <string_view>
#include <vector>

#include "support/catalog.hpp"

namespace ff = fuseflow;
using support::check_tensor;

namespace {

using Words = std::vector<std::string>;

Words words_of(const ff::AnyTensor& x) {
  const ff::AnyArray value = support::run_everywhere({x})[0];
  const std::string_view* first = value.as<std::string_view>().data();
  return {first, first + value.size()};
}

struct Lines : support::NewGraph {
  const ff::Tensor<std::string_view, ff::Shape<2>> lines =
      ff::constant(ff::Array<std::string_view, ff::Shape<2>>{" Hello,  World ", "12"});
};

}  // namespace

TEST_CASE_FIXTURE(Lines, "strings are cleaned, split, joined and converted") {
  const auto clean = ff::string_strip(ff::regex_replace(ff::string_lower(lines), "[[:punct:]]", ""));
  CHECK_SHAPE(clean, (2));
  CHECK(words_of(clean) == Words{"hello  world", "12"});
  const auto [places, tokens, shape] = ff::string_split(ff::string_upper(clean));
  CHECK(words_of(tokens) == Words{"HELLO", "WORLD", "12"});
  check_tensor(places, {3, 2}, {0, 0, 0, 1, 1, 0});
  check_tensor(shape, {2}, {2, 2});
  check_tensor(ff::regex_full_match(lines, R"(\d+)"), {2}, {0, 1});
  const auto lengths = ff::as_string(ff::string_length(lines));
  CHECK(words_of(ff::string_join({lengths, ff::constant("5")}, ".")) == Words{"15.5", "2.5"});
  check_tensor(ff::string_to_number<int>(lengths), {2}, {15, 2});
  CHECK(words_of(ff::as_string(ff::constant(0.126), {.precision = 2})) == Words{"0.13"});
}

TEST_CASE_FIXTURE(support::NewGraph, "hash buckets are those in TensorFlow's documentation") {
  const ff::Array<std::string_view, ff::Shape<3>> words{"Hello", "TensorFlow", "2.x"};
  check_tensor(ff::string_to_hash_bucket_fast(ff::constant(words), 3), {3}, {0, 2, 2});
}

TEST_CASE_FIXTURE(support::NewGraph,
                  "a pattern that would backtrack for ever ends, and a huge one is refused") {
  const std::string many(20000, 'a');
  const auto subject = ff::constant(std::string_view(many));
  ff::Session session;
  CHECK(!session.run(ff::regex_full_match(subject, "(a*)*(a|aa)+b")).item());
  for (const std::string& pattern : {std::string(100, '(') + std::string(100, ')'),
                                     std::string("((a{999}){999}){999}"), std::string(R"(\p{Greek})")})
    CHECK_THROWS_WITH_AS(session.run(ff::regex_full_match(subject, pattern)), doctest::Contains("node '"),
                         ff::Error);
}
