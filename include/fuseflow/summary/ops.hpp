// Summary ops. Each gives one string: a serialized Summary message, for a FileWriter.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "fuseflow/core/finite.hpp"
#include "fuseflow/graph/scopes.hpp"
#include "fuseflow/io/messages.hpp"
#include "fuseflow/summary/png.hpp"
#include "fuseflow/tf/parts.hpp"
#include "fuseflow/variable/variable.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

struct SummaryOp : DenseOp {
  static constexpr std::string_view signature = "string T -> string";
  static constexpr CallTraits call_traits{.dense = true, .makes_text = true};
  static constexpr bool stateful = true;  // Only a run has room for its text, so it cannot be folded.
  static constexpr bool differentiable = false;

  template <class...>
  using Output = std::string_view;

  static constexpr Inferred shape(const OpArguments& args) {
    return args.inputs[0].rank() > 0 ? "the tag must be a scalar" : Inferred(Dims{});
  }

  static proto::Writer tagged(std::string_view tag) {
    return std::move(proto::Writer(proto::Type::SummaryValue).bytes("tag", tag));
  }
  static std::string_view tag_of(const Call& call) { return *call.inputs[0].as<std::string_view>(); }
  static std::string summary_of(const proto::Writer& value) {
    return proto::Writer(proto::Type::Summary).bytes("value", value.data).data;
  }

  static Fault give(const Call& call, std::string summary) {
    *call.output.as<std::string_view>() = *call.remark->text = std::move(summary);
    return nullptr;
  }
};

struct ScalarSummaryOp : OnNumbers<SummaryOp> {
  static constexpr std::string_view type = "ScalarSummary";

  static constexpr Inferred shape(const OpArguments& args) {
    return same_shape(args).ok() ? Inferred(Dims{}) : "each tag needs one value";
  }

  template <class, class T>
  static Fault run(const Call& call) {
    std::string all;
    for (std::int64_t i = 0; i < call.inputs[0].shape.num_elements(); ++i) {
      all += summary_of(tagged(call.inputs[0].as<std::string_view>()[i])
                            .real("simple_value", static_cast<float>(call.inputs[1].as<T>()[i])));
    }
    return give(call, std::move(all));
  }
};

struct HistogramSummaryOp : OnNumbers<SummaryOp> {
  static constexpr std::string_view type = "HistogramSummary";

  /// TensorFlow's: each a tenth above the last from 1e-12 to 1e20, and mirrored about 0.
  static const std::vector<double>& limits() {
    static const std::vector<double> all = [] {
      std::vector<double> positive{1e-12};
      while (positive.back() * 1.1 < 1e20) positive.push_back(positive.back() * 1.1);
      positive.push_back((std::numeric_limits<double>::max)());
      std::vector<double> both(positive.size() + 1);
      std::transform(positive.rbegin(), positive.rend(), both.begin(), [](double limit) { return -limit; });
      both.insert(both.end(), positive.begin(), positive.end());
      return both;
    }();
    return all;
  }

  template <class, class T>
  static Fault run(const Call& call) {
    const std::int64_t count = call.inputs[1].shape.num_elements();
    std::vector<double> buckets(limits().size());
    double least = limits().back(), greatest = -least, sum = 0, squares = 0;
    for (std::int64_t i = 0; i < count; ++i) {
      const auto value = static_cast<double>(call.inputs[1].as<T>()[i]);
      if (!is_finite_number(value))
        return call.fault("a histogram needs finite values", ", but element ", i, " is ",
                          is_not_a_number(value) ? "NaN" : "infinite");
      ++buckets[static_cast<std::size_t>(std::upper_bound(limits().begin(), limits().end() - 1, value) -
                                         limits().begin())];
      least = lesser(least, value);
      greatest = greater_of(greatest, value);
      sum += value;
      squares += value * value;
    }
    proto::Writer histogram(proto::Type::Histogram);
    histogram.real("min", least)
        .real("max", greatest)
        .real("num", static_cast<double>(count))
        .real("sum", sum)
        .real("sum_squares", squares);
    for (std::size_t i = 0; i < buckets.size(); ++i) {
      const bool joins_next = buckets[i] == 0 && i + 1 < buckets.size() && buckets[i + 1] == 0;
      if (!joins_next) histogram.real("bucket_limit", limits()[i]).real("bucket", buckets[i]);
    }
    return give(call, summary_of(tagged(tag_of(call)).bytes("histo", histogram.data)));
  }
};

struct ImageSummaryOp : SummaryOp {
  static constexpr std::string_view type = "ImageSummary";
  static constexpr std::array parameters{int_attr("max_images", 3)};

  template <class T>
  static constexpr bool accepts = Real<T> || std::is_same_v<T, std::uint8_t>;

  static constexpr Inferred shape(const OpArguments& args) {
    const Dims images = ranked(args.inputs[1], 4);
    if (images.rank() != 4 || images[1] == 0 || images[2] == 0 ||
        (images[3] != dyn && images[3] != 1 && images[3] != 3 && images[3] != 4))
      return "the images must have four axes, some pixels, and 1, 3 or 4 channels";
    return args.parameters[0].has_rank() && args.parameters[0][0] < 1 ? "max_images must be at least 1"
                                                                      : SummaryOp::shape(args);
  }

  /// Reals are scaled so that the greatest is 255, or if any is negative so that 0 is 128. A pixel that is
  /// not finite is red.
  template <class T>
  static std::string bytes_of(Span<const T> image, std::size_t channels) {
    std::string bytes(image.size(), '\0');
    double least = 0, size = 0;
    for (const double value : image) {
      if (!is_finite_number(value)) continue;
      least = lesser(least, value);
      size = greater_of(size, std::abs(value));
    }
    const double scale = !Real<T> ? 1 : size < 1e-6 ? 0 : (least < 0 ? 127 : 255) / size;
    for (std::size_t i = 0; i < image.size(); ++i) {
      const Span<const T> pixel = image.subspan(i - i % channels, channels);
      const bool is_bad =
          std::any_of(pixel.begin(), pixel.end(), [](double value) { return !is_finite_number(value); });
      bytes[i] = static_cast<char>(is_bad ? (i % channels % 3 == 0 ? 255 : 0)
                                          : std::lround(image[i] * scale + (least < 0 ? 128 : 0)));
    }
    return bytes;
  }

  template <class, class T>
  static Fault run(const Call& call) {
    const Dims& extents = call.inputs[1].shape;
    const auto size = static_cast<std::size_t>(count_of(extents, 1));
    const auto channels = static_cast<std::size_t>(extents[3]);
    std::string all;
    for (std::int64_t i = 0; i < lesser(call.parameters[0][0], extents[0]); ++i) {
      proto::Writer image(proto::Type::Image);
      image.integer("height", extents[1]).integer("width", extents[2]).integer("colorspace", extents[3]);
      const std::string pixels =
          bytes_of<T>({call.inputs[1].as<T>() + i * count_of(extents, 1), size}, channels);
      image.bytes("encoded_image_string", encode_png(pixels, static_cast<std::size_t>(extents[2]), channels));
      all += summary_of(tagged(text(tag_of(call), "/image", call.parameters[0][0] > 1 ? text("/", i) : ""))
                            .bytes("image", image.data));
    }
    return give(call, std::move(all));
  }
};

struct TensorSummaryV2Op : SummaryOp {
  static constexpr std::string_view type = "TensorSummaryV2";
  static constexpr std::string_view signature = "string T string -> string";

  static constexpr Inferred shape(const OpArguments& args) {
    return args.inputs[2].rank() > 0 ? "the metadata must be a scalar" : SummaryOp::shape(args);
  }

  static Fault run_any(const Call& call) {
    return give(call, summary_of(tagged(tag_of(call))
                                     .bytes("tensor", proto::encode(copy_of(call.inputs[1])))
                                     .bytes("metadata", *call.inputs[2].as<std::string_view>())));
  }
};

struct MergeSummaryOp : SummaryOp {
  static constexpr std::string_view type = "MergeSummary";
  static constexpr std::string_view signature = "string*N -> string";
  static constexpr Inferred shape(const OpArguments& /*args*/) { return Dims{}; }

  static Fault run_any(const Call& call) {
    std::string all;
    for (const RawView& input : call.inputs) {
      for (std::int64_t i = 0; i < input.shape.num_elements(); ++i) all += input.as<std::string_view>()[i];
    }
    std::set<std::string_view> tags;
    for (proto::Reader values(proto::Type::Summary, all); values.next();) {
      for (proto::Reader value = values.message(); value.next();) {
        const std::string_view tag = value.is("tag") ? value.bytes() : "";
        if (!tag.empty() && !tags.insert(tag).second)
          return call.fault("a tag is given twice", ": '", tag, "'");
      }
    }
    return give(call, std::move(all));
  }
};

/// A tag has only what an op's name may.
inline std::string cleaned_tag(std::string_view name) {
  std::string tag(name.substr(lesser(name.find_first_not_of('/'), name.size())));
  for (char& letter : tag) {
    const bool is_plain = (letter >= '0' && letter <= '9') ||
                          ((letter | ' ') >= 'a' && (letter | ' ') <= 'z') || letter == '-' ||
                          letter == '.' || letter == '/';
    if (!is_plain) letter = '_';
  }
  while (tag.ends_with('/')) tag.pop_back();
  return tag;
}

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// The summary ops, for `op_set`.
using SummaryOps = OpList<detail::ScalarSummaryOp, detail::HistogramSummaryOp, detail::ImageSummaryOp,
                          detail::TensorSummaryV2Op, detail::MergeSummaryOp>;

}  // namespace FUSEFLOW_ISA

namespace summary {

using Summary = Tensor<std::string_view, Shape<>>;

/// The collection that `merge_all` reads by default.
struct SummaryOptions {
  std::vector<std::string> collections = {std::string(GraphKeys::summaries)};
};

struct ImageOptions {
  std::vector<std::string> collections = {std::string(GraphKeys::summaries)};
  int max_outputs = 3;
};

}  // namespace summary

namespace detail {
inline namespace FUSEFLOW_ISA {

/// Its tag is its node's whole name.
template <class Op, class T>
summary::Summary add_summary(std::string_view name, const AnyTensor& value,
                             const std::vector<std::string>& collections, const AttrMap& attrs = {}) {
  const GraphGuard in_graph = value.graph().as_default();
  const std::string cleaned = cleaned_tag(name);
  const PartScope scope(default_graph(), {cleaned, Op::type});
  const std::string tag = scope.name().substr(0, scope.name().size() - 1);
  const auto string = [&](std::string_view letters, std::string_view node) {
    return AnyTensor(add_constant(default_graph(), {node, {}}, scalar_array(letters)));
  };
  std::vector<AnyTensor> inputs{string(tag, std::is_same_v<Op, ScalarSummaryOp> ? "tags" : "tag"), value};
  if (std::is_same_v<Op, TensorSummaryV2Op>) {
    const std::string plugin = proto::Writer(proto::Type::PluginData).bytes("plugin_name", "text").data;
    inputs.push_back(string(proto::Writer(proto::Type::SummaryMetadata).bytes("plugin_data", plugin).data,
                            "serialized_summary_metadata"));
  }
  auto made = typed<std::string_view, Shape<>>(wire<Op, T>(inputs, attrs, scope.naming()));
  for (const std::string& collection : collections) add_to_collection(collection, made);
  return made;
}

}  // namespace FUSEFLOW_ISA
}  // namespace detail

namespace summary {
inline namespace FUSEFLOW_ISA {

template <class T, class S>
Summary scalar(std::string_view name, const Tensor<T, S>& value, const SummaryOptions& options = {}) {
  return detail::add_summary<detail::ScalarSummaryOp, T>(name, value, options.collections);
}

/// A NaN or an infinity is an error when the op runs.
template <class T, class S>
Summary histogram(std::string_view name, const Tensor<T, S>& values, const SummaryOptions& options = {}) {
  return detail::add_summary<detail::HistogramSummaryOp, T>(name, values, options.collections);
}

/// The first few of a batch of images with 1, 3 or 4 channels, of uint8 or of reals. Each of reals is scaled
/// to fit.
template <class T, class S>
Summary image(std::string_view name, const Tensor<T, S>& images, const ImageOptions& options = {}) {
  return detail::add_summary<detail::ImageSummaryOp, T>(name, images, options.collections,
                                                        {{"max_images", options.max_outputs}});
}

/// TensorBoard shows a string as Markdown, and a vector or a matrix of them as a table.
template <class S>
Summary text(std::string_view name, const Tensor<std::string_view, S>& strings,
             const SummaryOptions& options = {}) {
  return detail::add_summary<detail::TensorSummaryV2Op, void>(name, strings, options.collections);
}

/// With no summaries, an empty one. A tag that two of them have is an error when the op runs.
inline Summary merge(const detail::Elements& summaries, OpOptions options = {}) {
  const GraphGuard in_graph(detail::graph_of_all(summaries.items));
  const ScopeGuard scope = name_scope(detail::Naming{options.name, "Merge"}.chosen());
  std::vector<AnyTensor> inputs(summaries.items.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i] = summaries.items[i].tensor();
  if (inputs.empty()) inputs.push_back(constant(""));
  return detail::typed<std::string_view, Shape<>>(detail::wire<detail::MergeSummaryOp>(inputs));
}

/// All that the default graph's collection has so far.
inline Summary merge_all(std::string_view collection = GraphKeys::summaries) {
  return merge(get_collection(collection));
}

}  // namespace FUSEFLOW_ISA
}  // namespace summary
}  // namespace fuseflow
