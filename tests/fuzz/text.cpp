// What the ops on text parse. An input's first byte chooses the op, and its first line is a second operand.
#include <fuseflow/catalog/tables.hpp>
#include <fuseflow/fuseflow.hpp>

#include <algorithm>

#include "all_ops.hpp"
#include "fuzz/target.hpp"
#include "support/files.hpp"

namespace {

namespace ff = fuseflow;
using namespace std::string_literals;

enum class Kind : char { Match, Replace, Example, Unicode, Number, Vocabulary, Count };

struct Parsers {
  Parsers() {
    const auto in_graph = session.graph().as_default();
    const auto line = ff::placeholder<std::string_view, ff::Shape<>>({.name = "line"});
    const auto rest = ff::placeholder<std::string_view, ff::Shape<>>({.name = "rest"});
    const ff::OpSet ops = runner::all_ops();
    const auto add = [&](const char* type, const std::vector<ff::AnyTensor>& inputs,
                         const ff::AttrMap& attrs = {}) {
      steps.push_back(session.graph().create_op(type, inputs, ops, {.attrs = attrs}));
    };
    const auto list = &ff::AttrValue::list;
    add("RegexFullMatch", {rest, line});
    add("RegexReplace", {rest, line, ff::constant(R"(<\0>)")});
    add("ParseSingleExample", {rest, ff::constant({0.F})},
        {{"num_sparse", 2},
         {"sparse_keys", list({"s", "i"})},
         {"sparse_types", list({ff::DType::String, ff::DType::Int64})},
         {"dense_keys", list({"f"})},
         {"dense_shapes", list({ff::Dims{1}})}});
    add("UnicodeDecode", {rest}, {{"input_encoding", "UTF-8"}});
    add("StringToNumber", {rest});
  }

  ff::Session session{ff::Graph(), {.memory_limit = 1 << 24}};
  std::vector<ff::Operation> steps;
};

void read_vocabulary(const std::string& contents) {
  static const support::Folder folder;
  const ff::Graph graph;
  const auto in_graph = graph.as_default();
  const ff::HashTable<std::string_view, std::int64_t> table(-1);
  ff::Session(graph).run(table.initialize_from_file(folder.file("words", contents).native()));
}

}  // namespace

std::vector<std::string> fuzz::seeds() {
  std::vector<std::string> inputs;
  const auto add = [&](Kind kind, const std::string& bytes) {
    inputs.push_back(static_cast<char>(kind) + bytes);
  };
  for (const char* pattern :
       {R"((?i)(a|b+?){2,3}\b)", R"([^\d[:alpha:]-]*$)", R"(^(?P<n>\x{e9}|\Q.\E)(?s:.)?)"}) {
    add(Kind::Match, pattern + "\nabB é.\n12"s);
    add(Kind::Replace, pattern + "\néx abB ?!"s);
  }
  add(Kind::Example,
      "\n\x0a\x29\x0a\x0a\x0a\1s\x12\5\x0a\3\x0a\1x\x0a\x0c\x0a\1i\x12\7\x1a\5\x0a\3\1\xff\1"
      "\x0a\x0d\x0a\1f\x12\x08\x12\6\x0a\4\0\0\x80\x3f"s);
  add(Kind::Unicode, "\naé€😀");
  add(Kind::Number, "\n -1.5e+3");
  add(Kind::Vocabulary, "cat\r\ndog\n");
  return inputs;
}

void fuzz::consume(std::string_view input) {
  static Parsers parsers;
  if (input.empty()) return;
  const std::size_t kind = static_cast<unsigned char>(input[0]) % static_cast<std::size_t>(Kind::Count);
  input.remove_prefix(1);
  if (kind == parsers.steps.size()) return read_vocabulary(std::string(input));
  const std::string_view line = input.substr(0, input.find('\n'));
  using Word = ff::Array<std::string_view, ff::Shape<>>;
  parsers.session.run(
      parsers.steps[kind].outputs(),
      {{"line:0", Word{line}}, {"rest:0", Word{input.substr(std::min(line.size() + 1, input.size()))}}});
}

bool fuzz::mutate(std::string& /*input*/, std::mt19937& /*random*/) { return false; }
