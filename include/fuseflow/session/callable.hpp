// A function of some tensors of a graph, planned once.
#pragma once

#include <concepts>
#include <cstddef>
#include <memory>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "fuseflow/fuse/fused.hpp"
#include "fuseflow/session/execution.hpp"
#include "fuseflow/session/fetch.hpp"

namespace fuseflow {
namespace detail {

struct Measurer;

/// The value of one tensor.
template <class X>
concept Datum =
    Viewable<X> || Scalar<std::remove_cvref_t<X>> || std::same_as<std::remove_cvref_t<X>, AnyArray>;

/// Calls `visit` on `data`, or on each datum in it if it is a tuple or a run-time list.
template <class Data, class Visit>
void for_each_datum(Data& data, const Visit& visit) {
  if constexpr (Datum<Data>) {
    visit(data);
  } else if constexpr (is_tuple<std::remove_const_t<Data>>) {
    std::apply([&](auto&... each) { (for_each_datum(each, visit), ...); }, data);
  } else if constexpr (Range<Data>) {
    for (auto& each : data) for_each_datum(each, visit);
  } else {
    static_assert(never<Data>, "fuseflow: a callable takes data: arrays, views, containers or numbers");
  }
}

inline RawView checked_raw_view(const AnyArray& array) {
  if (!array.has_value())
    fail(Code::InvalidArgument, "an AnyArray that was given to a callable has no value");
  return raw_view(array);
}

template <class Data>
void feed_datum(Execution& execution, const Data& data) {
  if constexpr (Scalar<Data>) {
    execution.feed_number(LooseNumber(data));
  } else if constexpr (Viewable<const Data>) {
    execution.feed(fuseflow::view(data));
  } else {
    execution.feed(checked_raw_view(data));
  }
}

template <class Data>
constexpr bool is_writable() {
  if constexpr (Viewable<Data>) {
    return !std::is_const_v<typename ViewOf<Data>::element_type>;
  } else {
    return !std::is_const_v<Data> && (Element<Data> || !Scalar<Data>);
  }
}

template <class Data>
void deliver_datum(Execution& execution, Data& data) {
  if constexpr (!is_writable<Data>()) {
    static_assert(never<Data>, "fuseflow: an output must be writable, and hold a dtype of tensors");
  } else if constexpr (Scalar<Data>) {
    execution.deliver(fuseflow::view<>(&data));
  } else if constexpr (Viewable<Data>) {
    execution.deliver(fuseflow::view(data));
  } else {
    execution.deliver(checked_raw_view(data));
  }
}

/// Whether the types leave room for `Data` to be the value of tensor X; if not, compilation fails.
template <class X, class Data>
constexpr bool check_datum() {
  if constexpr (TypedTensor<X> && Viewable<Data>) {
    constexpr bool same_dtype = std::same_as<dtype_t<ViewOf<Data>>, dtype_t<X>>;
    constexpr bool fits_shape = CompatibleShapes<shape_t<ViewOf<Data>>, shape_t<X>>;
    static_assert(same_dtype, "fuseflow: the data does not have the tensor's dtype");
    static_assert(!same_dtype || fits_shape, "fuseflow: the data does not fit the tensor's shape");
    return same_dtype && fits_shape;
  } else if constexpr (TypedTensor<X> && Scalar<Data>) {
    static_assert(Adopts<Data, dtype_t<X>>,
                  "fuseflow: a literal of this kind cannot adopt the tensor's dtype");
    return Adopts<Data, dtype_t<X>>;
  } else {
    return true;
  }
}

/// What the types know of the arguments is checked here, and the rest when they are fed.
template <class FeedList, class... Arguments>
inline constexpr bool arguments_fit = true;

template <SingleFetch... Xs, Datum... Arguments>
inline constexpr bool arguments_fit<std::tuple<Xs...>, Arguments...> = [] {
  if constexpr (sizeof...(Xs) == sizeof...(Arguments)) {
    return (check_datum<Xs, Arguments>() && ...);
  } else {
    static_assert(never<Xs...>, "fuseflow: a callable takes one argument for each feed");
    return false;
  }
}();

/// Fetches as a callable keeps them, for their structure: by value, and with names as strings.
template <class F>
auto keep_fetches(const F& fetches) {
  if constexpr (ElementName<F>) {
    return Fetch(fetches);
  } else if constexpr (is_tuple<F>) {
    return std::apply([](const auto&... each) { return std::make_tuple(keep_fetches(each)...); }, fetches);
  } else if constexpr (Range<F> && !Mapping<F>) {
    std::vector<decltype(keep_fetches(*std::begin(fetches)))> kept;
    kept.reserve(std::size(fetches));
    for (const auto& fetch : fetches) kept.push_back(keep_fetches(fetch));
    return kept;
  } else {
    return fetches;
  }
}

}  // namespace detail

class Session;

/// Made by `Session::make_callable`. It keeps its session's variables and threads alive, and works until that
/// session is closed. Copies share one plan, and any number of threads may call them at once.
///
/// An argument is an array, a view, a container or a number, or a run-time list of those. It is read in
/// place.
template <class Fetches, class FeedList>
class Callable {
 public:
  // Moves copy, so that no Callable is ever empty.
  Callable(const Callable&) = default;
  Callable& operator=(const Callable&) = default;

  /// Gives what `Session::run` would.
  template <class... Arguments>
  detail::Fetched<Fetches> operator()(const Arguments&... arguments) const {
    return detail::assemble_values(fetches_, count_, [&](AnyArray* arrays) {
      detail::together(executable_->ranks(), [&] {
        const detail::Execution::Lease execution(*executable_);
        feed(*execution, arguments...);
        execution->collect(arrays);
      });
    });
  }

  /// Writes each fetched tensor to an output of exactly its dtype and shape: one output, a `std::tie` of them
  /// or a run-time list. Operations take none. An output may be strided, and may overlap the arguments.
  /// Nothing is allocated while the shapes and strides are those of the last call.
  template <class Outputs, class... Arguments>
  Result into(Outputs&& outputs, const Arguments&... arguments) const {
    if constexpr (Viewable<std::remove_cvref_t<Outputs>>) detail::check_outputs_last<Outputs>();
    return detail::result_of(
        [&] { detail::together(executable_->ranks(), [&] { run_into(outputs, arguments...); }); });
  }

  /// The kernels, the nodes in each, and the buffers: for the shapes of the last call, or before the first
  /// one for what the graph knows of them.
  std::string explain() const { return executable_->explain().text; }

  /// For each kernel, the names of the nodes that it computes.
  std::vector<std::vector<std::string>> kernels() const {
    const detail::Explanation explanation = executable_->explain();
    std::vector<std::vector<std::string>> names(static_cast<std::size_t>(explanation.kernels));
    for (const auto& [kernel, node] : explanation.members)
      names[static_cast<std::size_t>(kernel - 1)].emplace_back(node);
    return names;
  }

  /// How many kernels `explain` lists.
  int kernel_count() const { return executable_->explain().kernels; }

 private:
  friend Session;
  friend detail::Measurer;

  Callable(std::shared_ptr<detail::Executable> executable, Fetches fetches, std::size_t count)
      : executable_(std::move(executable)), fetches_(std::move(fetches)), count_(count) {}

  template <class... Arguments>
  static void feed([[maybe_unused]] detail::Execution& execution, const Arguments&... arguments) {
    if constexpr (detail::arguments_fit<FeedList, Arguments...>) {
      (detail::for_each_datum(arguments, [&](const auto& data) { detail::feed_datum(execution, data); }),
       ...);
    }
  }

  template <class Outputs, class... Arguments>
  void run_into(Outputs& outputs, const Arguments&... arguments) const {
    const detail::Execution::Lease execution(*executable_);
    feed(*execution, arguments...);
    detail::for_each_datum(outputs, [&](auto& data) { detail::deliver_datum(*execution, data); });
    execution->finish();
  }

  std::shared_ptr<detail::Executable> executable_;
  Fetches fetches_;
  std::size_t count_;
};

}  // namespace fuseflow
