// What `where`, `unique`, `setdiff1d` and `dynamic_partition` find.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "fuseflow/kernel/scratch.hpp"
#include "fuseflow/ops/finding.hpp"
#include "fuseflow/ops/gather.hpp"
#include "fuseflow/ops/own_loops.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ISA {

/// The coordinates of each element that is not zero.
struct NonzeroFinder : DenseOp {
  static constexpr std::string_view type = "Nonzero";
  static constexpr std::array parameters{bool_attr("only_counts")};
  static constexpr Inferred check(const OpArguments& /*args*/) { return Dims{}; }

  template <class T>
  static Fault find(const Call& call, const auto& give) {
    const RawView& input = call.inputs[0];
    Dims index = Dims::filled(input.shape.rank(), 0);
    for (std::int64_t i = 0, end = input.shape.num_elements(); i < end; ++i) {
      if (input.as<T>()[i] != T()) {
        for (const std::int64_t coordinate : call.parameters[0][0] != 0 ? Dims{0} : index) give(coordinate);
      }
      for (int axis = index.rank() - 1; axis >= 0 && ++index[axis] == input.shape[axis]; --axis)
        index[axis] = 0;
    }
    return nullptr;
  }
};

struct CoordinateListOp : ListingOp<NonzeroFinder> {
  static constexpr Inferred shape(const OpArguments& args) {
    return Dims{value_or_dyn(args.parameters[1]), args.inputs[0].rank()};
  }
};

template <class T>
using PlacesOf = std::unordered_map<T, std::int64_t, std::hash<T>, std::equal_to<>,
                                    ScratchAllocator<std::pair<const T, std::int64_t>>>;

struct VectorFinder : DenseOp {
  static constexpr Inferred check(const OpArguments& args) {
    for (const Dims& input : args.inputs) {
      if (!may_have_rank(input, 1)) return "each operand must be a vector";
    }
    return Dims{};
  }
};

struct UniqueFinder : VectorFinder {
  enum What : std::uint8_t { Firsts, Places, Counts };
  static constexpr std::string_view type = "Distinct";
  static constexpr std::array parameters{int_attr("what")};

  template <class T>
  static Fault find(const Call& call, const auto& give) {
    PlacesOf<T> places;
    ScratchVector<std::int64_t> counts;
    for (std::int64_t i = 0; i < call.inputs[0].shape[0]; ++i) {
      const T value = call.inputs[0].as<T>()[i];
      // Each NaN is a value of its own, and in the table they would all collide.
      const std::int64_t place =
          value == value ? places.try_emplace(value, std::ssize(counts)).first->second : std::ssize(counts);
      if (place == std::ssize(counts)) counts.push_back(0);
      if (++counts[static_cast<std::size_t>(place)] == 1 && call.parameters[0][0] == Firsts) give(i);
      if (call.parameters[0][0] == Places) give(place);
    }
    for (std::size_t place = 0; place < counts.size() && call.parameters[0][0] == Counts; ++place)
      give(counts[place]);
    return nullptr;
  }
};

/// The places in one vector of the values that another lacks.
struct MissingFinder : VectorFinder {
  static constexpr std::string_view type = "Missing";

  template <class T>
  static Fault find(const Call& call, const auto& give) {
    PlacesOf<T> present;
    for (const T value : Span(call.inputs[1].as<T>(), static_cast<std::size_t>(call.inputs[1].shape[0]))) {
      if (value == value) present.try_emplace(value, 0);
    }
    for (std::int64_t i = 0; i < call.inputs[0].shape[0]; ++i) {
      if (!present.contains(call.inputs[0].as<T>()[i])) give(i);
    }
    return nullptr;
  }
};

/// The coordinates of the entries of `partitions` that name one part.
struct PartitionFinder : DenseOp {
  static constexpr std::string_view type = "Partition";
  static constexpr std::array parameters{int_attr("part"), int_attr("num_partitions")};

  static constexpr Inferred check(const OpArguments& args) {
    const bool fits = !all_known(args.inputs) ||
                      args.inputs[1].is_compatible_with(part_of(args.inputs[0], 0, args.inputs[1].rank()));
    return fits ? Inferred(Dims{}) : "the data's shape must start with that of the partitions";
  }

  template <class>
  static Fault find(const Call& call, const auto& give) {
    for (std::int64_t i = 0, end = call.inputs[1].shape.num_elements(); i < end; ++i) {
      const std::int64_t part = integer_at(call.inputs[1], i);
      if (part < 0 || part >= call.parameters[1][0]) return out_of_range(call, part, call.parameters[1][0]);
      if (part == call.parameters[0][0]) give(i);
    }
    return nullptr;
  }
};

struct PartitionRowsOp : ListingOp<PartitionFinder> {
  static constexpr std::string_view signature = "T int32 int64 -> T";

  static constexpr Inferred shape(const OpArguments& args) {
    if (!all_known(args.inputs)) return Dims::unknown();
    return joined_shape({value_or_dyn(args.parameters[2])}, part_of(args.inputs[0], args.inputs[1].rank()));
  }

  static Fault run_any(const Call& call) {
    const std::int64_t row = bytes_from(call.output, 1);
    std::byte* next = call.output.data;
    return find<void>(call, [&](std::int64_t i) {
      move_bytes(std::exchange(next, next + row), call.inputs[0].data + i * row, row);
    });
  }
};

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
