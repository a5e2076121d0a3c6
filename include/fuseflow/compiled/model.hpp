// The class that a generated header calls `Model`.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <new>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>

#include "fuseflow/compiled/machine.hpp"
#include "fuseflow/fuse/checks.hpp"

namespace fuseflow {
namespace detail {

/// Whether data can be the input that has the type of the View `Wanted`. If not, compilation fails.
template <class Wanted, class X>
constexpr bool check_model_input() {
  if constexpr (!check_data<X>()) {
    return false;
  } else {
    using Given =
        std::conditional_t<Scalar<X>, View<const dtype_t<Wanted>, Shape<>>, typename Described<X>::type>;
    constexpr bool has_dtype =
        Scalar<X> ? Adopts<X, dtype_t<Wanted>> : std::is_same_v<dtype_t<Given>, dtype_t<Wanted>>;
    constexpr bool has_shape = CompatibleShapes<shape_t<Given>, shape_t<Wanted>>;
    static_assert(has_dtype, "fuseflow: an input does not have the dtype that the model takes");
    static_assert(!has_dtype || has_shape, "fuseflow: an input does not have the shape that the model takes");
    return has_dtype && has_shape;
  }
}

template <class... Wanted, class... Xs>
constexpr bool check_model_inputs(std::tuple<Wanted...>* /*wanted*/, std::tuple<Xs...>* /*given*/) {
  static_assert(sizeof...(Wanted) == sizeof...(Xs),
                "fuseflow: give each of the model's inputs, after any outputs");
  if constexpr (sizeof...(Wanted) == sizeof...(Xs)) return (check_model_input<Wanted, Xs>() && ...);
  return false;
}

/// Whether a view is dense, and has the static shape S.
template <class S, class T, class Own>
FUSEFLOW_INLINE bool is_dense_with(const View<T, Own>& view) {
  bool same = view.rank() == S::rank;
  for (int axis = 0; same && axis < S::rank; ++axis) same = view.extent(axis) == S::dims[axis];
  return same && view.is_contiguous();
}

}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// A model that `fuseflow-run --compile` wrote. An object has a workspace, and the values of the variables
/// that the model writes. All objects share the weights. One thread at a time may use each.
template <class Source>
class CompiledModel {
  using Machine = detail::Machine<!Source::listing.loops.empty(), Source::has_lists>;
  using Straight = typename Source::Short;
  static constexpr const detail::Listing& listing = Source::listing;
  static constexpr bool has_blocks = !listing.blocks.empty();
  static constexpr std::size_t output_count = listing.outputs.size();

  static constexpr std::size_t state_room = detail::round_up(Source::state_bytes, detail::buffer_alignment);
  static constexpr std::size_t own_bytes =
      state_room + (has_blocks ? detail::round_up(sizeof(Machine), detail::buffer_alignment) : 0);

 public:
  /// Tuples with a View for each, in the order of their names.
  using Inputs = typename Source::Inputs;
  using Outputs = typename Source::Outputs;

  /// What one thread needs, with 1 for each free extent. Anything more comes from the heap, and is kept.
  static constexpr std::size_t workspace_bytes =
      own_bytes == 0 ? 0 : detail::buffer_alignment + own_bytes + Source::work_bytes;

  CompiledModel() {
    if constexpr (workspace_bytes > 0) {
      owned_ = detail::Buffer(workspace_bytes);
      start({owned_.data(), owned_.size()});
    }
  }

  /// With at least `workspace_bytes` of the caller's, such as an array of std::byte, which must outlive it.
  explicit CompiledModel(detail::Span<std::byte> workspace) {
    if (workspace.size() < workspace_bytes)
      detail::fail(Code::InvalidArgument, "the workspace needs ", workspace_bytes, " bytes, but has ",
                   workspace.size());
    if constexpr (workspace_bytes > 0) start(workspace);
  }

  /// One that was moved from may only be assigned to or destroyed.
  CompiledModel(CompiledModel&& other) noexcept { swap(other); }

  CompiledModel& operator=(CompiledModel other) noexcept {
    swap(other);
    return *this;
  }

  ~CompiledModel() {
    if constexpr (has_blocks) {
      if (machine_ != nullptr) std::destroy_at(machine_);
    }
  }

  /// From now on it splits large work across a pool, which must outlive it. The bits do not change.
  template <Pool P>
  CompiledModel& on([[maybe_unused]] P& pool) {
    if constexpr (has_blocks) {
      if (std::exchange(pool_, &pool) != &pool) machine_->use(detail::Workers(pool));
    }
    return *this;
  }

  /// Gives the variables their first values, and starts the random numbers again.
  void reset() {
    if constexpr (Source::state_bytes > 0) std::memcpy(state_, weights(), Source::state_bytes);
    if constexpr (has_blocks) machine_->reset_draws();
  }

  /// Takes the outputs, each alone or all in a `std::tie`, and then the inputs. They may have any strides,
  /// and an output may overlap the inputs. A failure leaves the variables as they were.
  template <class First, class... Rest>
  FUSEFLOW_INLINE Result into(First&& first, Rest&&... rest) {
    if constexpr (detail::OutputList<std::remove_cvref_t<First>>) {
      return write(std::forward<First>(first), rest...);
    } else if constexpr (sizeof...(Rest) + 1 != output_count + listing.inputs.size()) {
      static_assert(detail::never<First>,
                    "fuseflow: into takes each of the model's outputs, and then each of its inputs");
      return {};
    } else {
      return split(std::forward_as_tuple(first, rest...), std::type_identity<std::tuple<First, Rest...>>{},
                   std::make_index_sequence<output_count>{},
                   std::make_index_sequence<listing.inputs.size()>{});
    }
  }

  /// Returns an Array, or a tuple of them. That suits an output whose shape depends on the inputs' values.
  /// Throws Error on a mismatch.
  template <class... Arguments>
  [[nodiscard]] auto operator()(const Arguments&... arguments) {
    if constexpr (detail::check_model_inputs(static_cast<Inputs*>(nullptr),
                                             static_cast<std::tuple<Arguments...>*>(nullptr))) {
      auto arrays = with_views(
          [&](const auto&... inputs) {
            return allocate(std::make_index_sequence<output_count>{}, inputs...);
          },
          std::index_sequence_for<Arguments...>{}, arguments...);
      if constexpr (output_count == 1) {
        return std::get<0>(std::move(arrays));
      } else {
        return arrays;
      }
    } else {
      return detail::RefusedResult();
    }
  }

 private:
  template <std::size_t Number>
  using OutputAt = std::tuple_element_t<Number, Outputs>;

  static const std::byte* weights() { return static_cast<const std::byte*>(Source::weights); }

  void start(detail::Span<std::byte> memory) {
    memory = memory.subspan(-reinterpret_cast<std::uintptr_t>(memory.data()) % detail::buffer_alignment);
    state_ = memory.data();
    if constexpr (has_blocks)
      machine_ = new (state_ + state_room) Machine(listing, weights(), state_, memory.subspan(own_bytes));
    reset();
  }

  void swap(CompiledModel& other) noexcept {
    std::swap(owned_, other.owned_);
    std::swap(state_, other.state_);
    std::swap(machine_, other.machine_);
    std::swap(pool_, other.pool_);
  }

  template <class Types, std::size_t... Output, std::size_t... Input>
  FUSEFLOW_INLINE Result split(const auto& all, std::type_identity<Types> /*types*/,
                               std::index_sequence<Output...> /*outputs*/,
                               std::index_sequence<Input...> /*inputs*/) {
    (detail::check_outputs_last<std::tuple_element_t<Output, Types>>(), ...);
    return write(std::tie(std::get<Output>(all)...), std::get<output_count + Input>(all)...);
  }

  /// Calls `use` with a View of each input.
  template <std::size_t... Number>
  FUSEFLOW_INLINE static auto with_views(const auto& use, std::index_sequence<Number...> /*numbers*/,
                                         const auto&... arguments) {
    [[maybe_unused]] const auto held = []<class T, class X>(T* /*dtype*/,
                                                            const X& argument) -> decltype(auto) {
      if constexpr (detail::Scalar<X>) {
        return detail::adopted<T>(argument);
      } else {
        return argument;
      }
    };
    return [&](const auto&... data) __attribute__((always_inline)) {
      return use(detail::output_view(data)...);
    }(held(static_cast<dtype_t<std::tuple_element_t<Number, Inputs>>*>(nullptr), arguments)...);
  }

  template <class List, class... Arguments>
  FUSEFLOW_INLINE Result write(List&& outputs, const Arguments&... arguments) {
    if constexpr (!detail::check_output_data<std::remove_cvref_t<List>>()) {
      return {};
    } else if constexpr (!detail::check_outputs(
                             static_cast<decltype(detail::output_views(outputs))*>(nullptr),
                             static_cast<Outputs*>(nullptr)) ||
                         !detail::check_model_inputs(static_cast<Inputs*>(nullptr),
                                                     static_cast<std::tuple<Arguments...>*>(nullptr))) {
      return {};
    } else {
      detail::check_outputs_last<List>();
      return with_views(
          [&](const auto&... inputs) __attribute__((always_inline)) {
            return run(detail::output_views(outputs), std::make_index_sequence<output_count>{},
                       std::index_sequence_for<Arguments...>{}, inputs...);
          },
          std::index_sequence_for<Arguments...>{}, arguments...);
    }
  }

  template <std::size_t... Output, std::size_t... Input>
  FUSEFLOW_INLINE Result run(const auto& outputs, std::index_sequence<Output...> /*outputs*/,
                             std::index_sequence<Input...> /*inputs*/, const auto&... inputs) {
    if constexpr (!std::is_void_v<Straight>) {
      bool suits = (detail::is_dense_with<typename Straight::template InputShape<Input>>(inputs) && ...) &&
                   (detail::is_dense_with<typename Straight::template ResultShape<Output>>(
                        std::get<Output>(outputs)) &&
                    ...);
      const detail::Dense written[] = {{std::get<Output>(outputs), std::get<Output>(outputs).size()}...};
      for (std::size_t i = 1; i < output_count; ++i)
        suits &= ((Output >= i || written[i].is_apart_from(written[Output])) && ...);
      if (suits) [[likely]]
        return run_straight({written[Output].data...},
                            {reinterpret_cast<const std::byte*>(inputs.data())...});
    }
    return run_on_views({std::get<Output>(outputs)...}, {inputs...});
  }

  /// The variables follow the outputs and the inputs.
  FUSEFLOW_INLINE Result run_straight(const std::array<std::byte*, output_count>& outputs,
                                      const std::array<const std::byte*, listing.inputs.size()>& inputs) {
    constexpr std::size_t variables = listing.variables.size();
    std::array<std::byte*, output_count + variables> results{};
    std::array<const std::byte*, listing.inputs.size() + variables> arguments{};
    for (std::size_t i = 0; i < results.size(); ++i)
      results[i] = i < output_count ? outputs[i] : state_ + listing.variables[i - output_count].offset;
    for (std::size_t i = 0; i < arguments.size(); ++i)
      arguments[i] = i < inputs.size() ? inputs[i] : results[output_count + i - inputs.size()];
    return Straight::run(results.data(), arguments.data(), weights());
  }

  FUSEFLOW_NOINLINE Result run_on_views(const std::array<detail::RawView, output_count>& outputs,
                                        const std::array<detail::RawView, listing.inputs.size()>& inputs) {
    if constexpr (has_blocks) {
      return machine_->run(
          inputs, [&](std::size_t number, const Dims& /*shape*/) -> const auto& { return outputs[number]; });
    } else {
      return through_copies(outputs, inputs);
    }
  }

  /// For a model that is only straight-line code, whose tensors are small.
  Result through_copies(detail::Span<const detail::RawView> outputs,
                        detail::Span<const detail::RawView> inputs) {
    using namespace detail;
    if (Result fit = check_shapes("input", listing.inputs, inputs); !fit) return fit;
    if (Result fit = check_shapes("output", listing.outputs, outputs); !fit) return fit;
    const Workspace<> memory(1);
    Arena arena(memory.bytes());
    const auto dense = [](const RawView& like, const std::byte* data) {
      return RawView(like.dtype, data, like.shape, row_major_strides(like.shape));
    };
    const auto room_for = [&](const RawView& like) {
      return arena.try_allocate(static_cast<std::size_t>(bytes_of({&like, 1})));
    };
    std::array<std::byte*, output_count> results{};
    std::array<const std::byte*, listing.inputs.size()> arguments{};
    std::array<Value, output_count> values;
    for (std::size_t i = 0; i < inputs.size(); ++i)
      copy_elements(inputs[i], dense(inputs[i], arguments[i] = room_for(inputs[i])));
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      results[i] = room_for(outputs[i]);
      values[i] = {outputs[i].dtype, Role::Output, outputs[i].shape, outputs[i].data, outputs[i].strides};
      bool overlaps = may_overlap_itself(values[i]);
      for (const Value& other : Span(values.data(), i)) overlaps |= shares_elements(values[i], other);
      if (overlaps) return overlapping_outputs();
    }
    if (Result ran = run_straight(results, arguments); !ran) return ran;
    for (std::size_t i = 0; i < outputs.size(); ++i) copy_elements(dense(outputs[i], results[i]), outputs[i]);
    return {};
  }

  template <std::size_t... Number>
  auto allocate(std::index_sequence<Number...> /*numbers*/, const auto&... inputs) {
    std::tuple<std::optional<Array<dtype_t<OutputAt<Number>>, shape_t<OutputAt<Number>>>>...> arrays;
    std::array<detail::RawView, output_count> views;
    const auto place = [&](std::size_t number, const Dims& shape) -> const auto& {
      ((number == Number
            ? void(views[Number] = std::get<Number>(arrays).emplace(detail::Uninitialized{}, shape).view())
            : void()),
       ...);
      return views[number];
    };
    const std::array<detail::RawView, listing.inputs.size()> given{inputs...};
    if constexpr (has_blocks) {
      machine_->run(given, place).check();
    } else {
      through_copies(std::array{place(Number, shape_t<OutputAt<Number>>::dims)...}, given).check();
    }
    return std::tuple{*std::move(std::get<Number>(arrays))...};
  }

  detail::Buffer owned_;
  std::byte* state_ = nullptr;
  Machine* machine_ = nullptr;
  const void* pool_ = nullptr;
};

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
