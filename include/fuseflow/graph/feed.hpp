// Values given to a run in place of tensors.
#pragma once

#include <concepts>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "fuseflow/core/build.hpp"
#include "fuseflow/graph/literal.hpp"
#include "fuseflow/graph/state.hpp"

namespace fuseflow {

namespace detail {

/// A tensor, or its name.
struct FeedKey {
  template <std::derived_from<AnyTensor> X>
  FeedKey(const X& key) : tensor(handle_of(key).checked()) {}

  template <std::convertible_to<std::string_view> Name>
  FeedKey(const Name& key) : name(std::string_view(key)) {}

  friend void write_text(Sink& sink, const FeedKey& key) {
    key.tensor.graph != nullptr ? write_text(sink, key.tensor.port) : sink(key.name);
  }

  Handle tensor;
  std::string name;
};

}  // namespace detail

/// A tensor or its name, and a value for it: `{x, batch}`, `{"x:0", 2}`, `{x, {{1, 2}, {3, 4}}}`.
/// A container is borrowed unless it is a temporary. Numbers adopt the tensor's dtype.
class Feed {
 public:
  template <Viewable C>
  Feed(detail::FeedKey key, C&& container) : key_(std::move(key)) {
    if constexpr (std::is_lvalue_reference_v<C> || !ViewAdapter<std::remove_cvref_t<C>>::owns) {
      view_ = fuseflow::view(container);
    } else {
      view_ = fuseflow::view(own(std::forward<C>(container)));
    }
  }

  template <class A>
    requires std::same_as<std::remove_cvref_t<A>, AnyArray>
  Feed(detail::FeedKey key, A&& array) : key_(std::move(key)) {
    if (!array.has_value()) detail::fail(Code::InvalidArgument, "the feed for '", key_, "' has no value");
    if constexpr (std::is_lvalue_reference_v<A>) {
      view_ = detail::raw_view(array);
    } else {
      view_ = detail::raw_view(own(std::forward<A>(array)));
    }
  }

  template <detail::Scalar L>
  Feed(detail::FeedKey key, L number) : key_(std::move(key)), number_(number), convert_(&convert) {}

  FUSEFLOW_LAZY Feed(detail::FeedKey key, std::initializer_list<detail::LooseArray> numbers);

  template <std::derived_from<AnyTensor> X>
  Feed(detail::FeedKey key, const X& /*tensor*/) : key_(std::move(key)) {
    static_assert(detail::never<X>, "fuseflow: a feed's value must be data, not a tensor of a graph");
  }

  // These are much of the code of a call of `run`, so a prebuilt library has them.
  FUSEFLOW_API Feed(const Feed&);
  FUSEFLOW_API Feed(Feed&&) noexcept;
  FUSEFLOW_API Feed& operator=(const Feed&);
  FUSEFLOW_API Feed& operator=(Feed&&) noexcept;
  FUSEFLOW_API ~Feed();

  /// The tensor that is fed. Throws unless `graph` has it.
  FUSEFLOW_API detail::Port port(const detail::GraphState& graph) const;

  /// The data, or null if the feed has numbers, which must `adopt` a dtype. Throws unless it is `wanted`.
  FUSEFLOW_API const detail::RawView* data(DType wanted) const;

  /// Writes one number to `number` and returns true, or else braces of them to `array`. Throws unless they
  /// can take this dtype.
  bool adopt(DType dtype, detail::AnyElement& number, AnyArray& array) const {
    convert_(*this, dtype, number, array);
    return braces_ == nullptr;
  }

 private:
  template <class C>
  const std::remove_cvref_t<C>& own(C&& temporary) {
    auto kept = std::make_shared<std::remove_cvref_t<C>>(std::forward<C>(temporary));
    owned_ = kept;
    return *kept;
  }

  /// Only a program that feeds numbers compiles it.
  FUSEFLOW_LAZY static void convert(const Feed& feed, DType dtype, detail::AnyElement& number,
                                    AnyArray& array);

  detail::FeedKey key_;
  std::shared_ptr<const void> owned_;  ///< Shared, since a braced list of Feeds can only be copied.

  // The value is one of these.
  detail::RawView view_;
  const detail::LooseArray* braces_ = nullptr;
  detail::LooseNumber number_;

  void (*convert_)(const Feed&, DType, detail::AnyElement&, AnyArray&) = nullptr;  ///< Null for data.
};

using Feeds = std::vector<Feed>;

#if FUSEFLOW_DEFINITIONS

FUSEFLOW_API Feed::Feed(const Feed&) = default;
FUSEFLOW_API Feed::Feed(Feed&&) noexcept = default;
FUSEFLOW_API Feed& Feed::operator=(const Feed&) = default;
FUSEFLOW_API Feed& Feed::operator=(Feed&&) noexcept = default;
FUSEFLOW_API Feed::~Feed() = default;

FUSEFLOW_API detail::Port Feed::port(const detail::GraphState& graph) const {
  if (key_.tensor.graph.get() == &graph) return key_.tensor.port;
  if (key_.tensor.graph != nullptr) {
    detail::fail(Code::InvalidArgument, "cannot feed '", key_, "': it is in another graph");
  }
  const detail::Port found = graph.find_element(key_.name, Code::InvalidArgument);
  if (found.index == detail::Port::no_output) {
    detail::fail(Code::InvalidArgument, "cannot feed '", key_,
                 "': that names an operation, not a tensor such as '", key_, ":0'");
  }
  return found;
}

FUSEFLOW_API const detail::RawView* Feed::data(DType wanted) const {
  if (convert_ != nullptr) return nullptr;
  if (view_.dtype == wanted) return &view_;
  detail::fail(Code::InvalidArgument, "cannot feed '", key_, "': expected ", wanted, ", but got ",
               view_.dtype);
}

FUSEFLOW_LAZY Feed::Feed(detail::FeedKey key, std::initializer_list<detail::LooseArray> numbers)
    : key_(std::move(key)), braces_(&own(detail::LooseArray(numbers))), convert_(&convert) {}

FUSEFLOW_LAZY void Feed::convert(const Feed& feed, DType dtype, detail::AnyElement& number, AnyArray& array) {
  const detail::FeedKey& key = feed.key_;
  const std::string_view target = key.tensor.graph != nullptr ? key.tensor.port.node->name : key.name;
  if (feed.braces_ == nullptr) return feed.number_.write(dtype, &number, target);
  array = feed.braces_->as(dtype, target);
}

#endif

}  // namespace fuseflow
