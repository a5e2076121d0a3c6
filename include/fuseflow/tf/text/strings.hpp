// Ops that give one result for each string.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <locale>
#include <string>
#include <string_view>
#include <vector>

#include "fuseflow/core/utf8.hpp"
#include "fuseflow/kernel/one_by_one.hpp"
#include "fuseflow/tf/action.hpp"
#include "fuseflow/tf/text/hashes.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

enum class StringHash : std::uint8_t { Murmur, Fast, Strong };

template <StringHash Kind>
struct HashBucketOp : DenseOp {
  static constexpr std::string_view type = Kind == StringHash::Murmur ? "StringToHashBucket"
                                           : Kind == StringHash::Fast ? "StringToHashBucketFast"
                                                                      : "StringToHashBucketStrong";
  static constexpr std::string_view signature = "string -> int64";
  static constexpr std::array parameters{int_attr("num_buckets"), list_attr("key")};
  static constexpr bool differentiable = false;

  static constexpr Inferred shape(const OpArguments& args) {
    if (args.parameters[0][0] < 1) return "there must be at least one bucket";
    return Kind == StringHash::Strong && args.parameters[1].rank() != 2 ? "the key must be two integers"
                                                                        : Inferred(args.inputs[0]);
  }

  static Fault run_any(const Call& call) {
    const auto setting = [&](std::size_t number, int entry) {
      return static_cast<std::uint64_t>(call.parameters[number][entry]);
    };
    for (std::int64_t i = 0, end = call.output.shape.num_elements(); i < end; ++i) {
      const std::string_view word = call.inputs[0].as<std::string_view>()[i];
      const std::uint64_t hash = Kind == StringHash::Murmur ? murmur_hash(word)
                                 : Kind == StringHash::Fast ? Fingerprint::of(word)
                                                            : sip_hash(word, setting(1, 0), setting(1, 1));
      call.output.as<std::uint64_t>()[i] = hash % setting(0, 0);
    }
    return nullptr;
  }
};

struct StringToNumberOp : DenseOp {
  static constexpr std::string_view type = "StringToNumber";
  static constexpr std::string_view signature = "string -> out_type=float32";
  static constexpr bool differentiable = false;
  static constexpr Inferred shape(const OpArguments& args) { return args.inputs[0]; }

  static Fault run_any(const Call& call) {
    for (std::int64_t i = 0, end = call.output.shape.num_elements(); i < end; ++i) {
      const std::string_view word = call.inputs[0].as<std::string_view>()[i];
      if (!parse_element(word, call.output, i))
        return call.fault("a string is not a number", " of ", call.output.dtype, ": '", word, "'");
    }
    return nullptr;
  }
};

/// Reinterprets the bytes of strings that have one length.
struct DecodeRawOp : ActingOp {
  static constexpr std::string_view type = "DecodeRaw";
  static constexpr std::string_view signature = "string -> out_type";
  static constexpr Inferred shape(const OpArguments& args) { return joined_shape(args.inputs[0], {dyn}); }

  static void act(const ActionCall& action) {
    const Span<const std::string_view> strings = action.strings(0);
    const DType dtype = action.result();
    if (dtype == DType::String || dtype == DType::Resource || dtype == DType::Variant)
      action.refuse("bytes cannot be read as ", dtype);
    const std::int64_t length = strings.empty() ? 0 : std::ssize(strings[0]);
    if (length % dtype_size(dtype) != 0) action.refuse(length, " bytes are not a whole number of ", dtype);
    const int word = action.flag("little_endian", true) ? 1 : dtype_size(dtype) / (is_complex(dtype) ? 2 : 1);
    char* next =
        action.make(0, with_inserted(action.shape(0), action.shape(0).rank(), length / dtype_size(dtype)))
            .as<char>();
    for (const std::string_view bytes : strings) {
      if (std::ssize(bytes) != length)
        action.refuse("the strings have different lengths: ", length, " and ", bytes.size());
      for (std::size_t i = 0; i < bytes.size(); ++i)
        *next++ = dtype == DType::Boolean ? static_cast<char>(bytes[i] != 0) : bytes[i ^ (word - 1)];
    }
  }
};

/// Of ASCII's letters, or with the encoding "utf-8" of all those that the C library knows.
template <bool Upper>
struct ChangeCaseOp : ActingOnEachOp {
  static constexpr std::string_view type = Upper ? "StringUpper" : "StringLower";
  static constexpr std::string_view signature = "string -> string";
  static constexpr std::array parameters{choice_attr("encoding", " utf-8", 0)};

  using Letters = std::ctype<wchar_t>;

  static void act(const ActionCall& action) {
    const bool is_utf8 = action.setting(parameters[0]) != 0;
    action.yield_each([&](std::string_view word) {
      std::string changed(word);
      for (char& byte : changed) {
        if (is_utf8 && (byte & 0x80) != 0) return in_unicode(action, word);
        if (byte >= (Upper ? 'a' : 'A') && byte <= (Upper ? 'z' : 'Z')) byte ^= ' ';
      }
      return changed;
    });
  }

  static std::string in_unicode(const ActionCall& action, std::string_view word) {
    static const std::locale unicode("C.UTF-8");
    const auto& letters = std::use_facet<Letters>(unicode);
    std::wstring codes;
    while (!word.empty()) {
      const std::int32_t code = take_character(word);
      codes += static_cast<wchar_t>(code == malformed ? 0xFFFD : code);
    }
    std::string changed;
    for (std::size_t at = 0; at < codes.size(); ++at) {
      for (const wchar_t code : Upper ? upper(action, letters, codes[at]) : lower(letters, codes, at))
        append_utf8(changed, code);
    }
    return changed;
  }

  /// The C library maps a letter only to one other, but ligatures and some Greek letters become several.
  static std::wstring upper(const ActionCall& action, const Letters& letters, wchar_t code) {
    if (code == L'\u00DF') return L"SS";
    const bool expands = code == L'\u0149' || code == L'\u01F0' || code == L'\u0390' || code == L'\u03B0' ||
                         code == L'\u0587' || (code >= L'\u1E96' && code <= L'\u1E9A') ||
                         (code >= L'\u1F50' && code <= L'\u1FFC') || (code >= L'\uFB00' && code <= L'\uFB17');
    if (expands)
      fail(Code::Unimplemented, action.node, ": the upper case of character ", std::int64_t{code},
           " may be several characters");
    return {letters.toupper(code)};
  }

  /// A dotted capital I keeps its dot, and a sigma has another form at the end of a word.
  static std::wstring lower(const Letters& letters, std::wstring_view codes, std::size_t at) {
    if (codes[at] == L'\u0130') return L"i\u0307";
    if (codes[at] != L'\u03A3') return {letters.tolower(codes[at])};
    const auto has_letter = [&](auto next, auto end) {
      while (next != end && (std::wstring_view(L"'.:^`\u00B7\u2019").find(*next) != codes.npos ||
                             (*next >= L'\u0300' && *next <= L'\u036F')))
        ++next;
      return next != end && (letters.is(Letters::upper, *next) || letters.is(Letters::lower, *next));
    };
    const auto place = static_cast<std::ptrdiff_t>(at);
    return has_letter(codes.rend() - place, codes.rend()) &&
                   !has_letter(codes.begin() + place + 1, codes.end())
               ? L"\u03C2"
               : L"\u03C3";
  }
};

struct StringStripOp : ActingOnEachOp {
  static constexpr std::string_view type = "StringStrip";
  static constexpr std::string_view signature = "string -> string";
  static void act(const ActionCall& action) { action.yield_each(stripped); }
};

/// An op that counts in bytes or in characters.
struct MeasuringOp : ActingOp {
  static constexpr std::array parameters{choice_attr("unit", "BYTE UTF8_CHAR", 0)};

  static std::int64_t length_in(std::string_view word, bool by_character) {
    std::int64_t length = std::ssize(word);
    for (std::size_t at = 0; by_character && at < word.size(); ++at)
      length -= continues_character(word[at]) ? 1 : 0;
    return length;
  }

  /// How many bytes the first `count` units have, or all of them if there are fewer.
  static std::size_t bytes_in(std::string_view word, std::int64_t count, bool by_character) {
    std::size_t at = 0;
    for (; count != 0 && at < word.size(); --count) {
      for (++at; by_character && at < word.size() && continues_character(word[at]);) ++at;
    }
    return at;
  }
};

struct StringLengthOp : MeasuringOp {
  static constexpr std::string_view type = "StringLength";
  static constexpr std::string_view signature = "string -> int32";
  static constexpr Inferred shape(const OpArguments& args) { return args.inputs[0]; }

  static void act(const ActionCall& action) {
    const bool by_character = action.setting(parameters[0]) != 0;
    action.yield_each([&](std::string_view word) { return length_in(word, by_character); });
  }
};

/// A negative position counts from the end, and a negative length takes all the rest.
struct SubstrOp : MeasuringOp {
  static constexpr std::string_view type = "Substr";
  static constexpr std::string_view signature = "string #T #T -> string";

  static void act(const ActionCall& action) {
    const bool by_character = action.setting(parameters[0]) != 0;
    const RawView words = action.dense(0), starts = action.dense(1), lengths = action.dense(2);
    Dims shape = words.shape;
    if (starts.shape != lengths.shape || !broadcast_into(shape, starts.shape))
      action.refuse("positions of shape ", starts.shape, " and lengths of shape ", lengths.shape,
                    " do not suit strings of shape ", words.shape);
    auto* next = action.make(0, shape).as<std::string_view>();
    const Dims strides[] = {broadcast_strides(words, shape.rank()), broadcast_strides(starts, shape.rank()),
                            broadcast_strides(lengths, shape.rank())};
    for_each_offsets(shape, strides, [&](const std::int64_t* at) {
      std::string_view word = words.as<std::string_view>()[at[0]];
      const std::int64_t size = length_in(word, by_character);
      const std::int64_t start = integer_at(starts, at[1]);
      if (start < -size || start > size)
        action.refuse("position ", start, " is out of range for '", word, "'");
      word.remove_prefix(bytes_in(word, start < 0 ? start + size : start, by_character));
      // In TensorFlow a negative length takes all the bytes, but no characters.
      const std::int64_t length = greater_of<std::int64_t>(integer_at(lengths, at[2]), by_character ? 0 : -1);
      *next++ = word.substr(0, bytes_in(word, length, by_character));
    });
    action.keep_text_of(0);
  }
};

using StringOps = OpList<HashBucketOp<StringHash::Murmur>, HashBucketOp<StringHash::Fast>,
                         HashBucketOp<StringHash::Strong>, StringToNumberOp, DecodeRawOp, ChangeCaseOp<false>,
                         ChangeCaseOp<true>, StringStripOp, StringLengthOp, SubstrOp>;

/// Adds an op that gives a Result for each string.
template <class Op, class Result = std::string_view, class S>
Tensor<Result, S> for_each_string(const Tensor<std::string_view, S>& x, OpOptions options,
                                  AttrMap attrs = {}) {
  return typed<Result, S>(wire<Op>({x}, std::move(attrs), {options.name, {}}));
}

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// Each string's FarmHash fingerprint modulo `buckets`, as TensorFlow and Keras's Hashing give it.
template <class S>
auto string_to_hash_bucket_fast(const Tensor<std::string_view, S>& x, std::int64_t buckets,
                                OpOptions options = {}) {
  return detail::for_each_string<detail::HashBucketOp<detail::StringHash::Fast>, std::int64_t>(
      x, options, {{"num_buckets", buckets}});
}

/// The number that each string spells. A run fails if one spells none.
template <class T = float, class S>
auto string_to_number(const Tensor<std::string_view, S>& x, OpOptions options = {}) {
  return detail::for_each_string<detail::StringToNumberOp, T>(x, options, {{"out_type", dtype_of<T>}});
}

/// With ASCII's letters in lower case.
template <class S>
auto string_lower(const Tensor<std::string_view, S>& x, OpOptions options = {}) {
  return detail::for_each_string<detail::ChangeCaseOp<false>>(x, options);
}

/// With ASCII's letters in upper case.
template <class S>
auto string_upper(const Tensor<std::string_view, S>& x, OpOptions options = {}) {
  return detail::for_each_string<detail::ChangeCaseOp<true>>(x, options);
}

/// Without the white space at either end.
template <class S>
auto string_strip(const Tensor<std::string_view, S>& x, OpOptions options = {}) {
  return detail::for_each_string<detail::StringStripOp>(x, options);
}

/// The number of bytes in each string.
template <class S>
auto string_length(const Tensor<std::string_view, S>& x, OpOptions options = {}) {
  return detail::for_each_string<detail::StringLengthOp, std::int32_t>(x, options);
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
