// A job as a list of steps on the host and on GPUs, and the memory that they use.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "fuseflow/cuda/driver.hpp"
#include "fuseflow/cuda/loops.hpp"
#include "fuseflow/engine/job.hpp"
#include "fuseflow/engine/nest.hpp"
#include "fuseflow/kernel/stretches.hpp"

namespace fuseflow::detail::gpu {

struct Block {
  std::byte* address() const { return external != nullptr ? external->data : data; }
  bool is_temporary() const { return bytes >= 0; }

  int device;
  std::int64_t bytes = -1;  ///< For a temporary, which shares memory with those that it does not meet.
  const Value* external = nullptr;  ///< For the caller's memory, whose address may change on each run.
  std::byte* data = nullptr;
  bool is_workspace = false;  ///< If so, it does not count toward the job's memory limit.
};

/// A step's argument: an address, the bits of a scalar that is stored there, or without a block just
/// `offset`.
struct Argument {
  Word word() const {
    if (block == nullptr) return static_cast<Word>(offset);
    if (scalar_bytes == 0) return word_of(block->address()) + static_cast<Word>(offset);
    Word bits = 0;
    std::memcpy(&bits, block->address(), static_cast<std::size_t>(scalar_bytes));
    return bits;
  }

  Block* block = nullptr;
  std::int64_t offset = 0;
  int scalar_bytes = 0;
};

/// A tensor in some block.
struct Stored {
  int device() const { return block->device; }
  Argument argument() const { return {block, offset}; }
  std::int64_t bytes() const { return dense_bytes(dtype, shape); }
  RawView at(Word address) const { return {dtype, address_in(address), shape, strides}; }
  bool is_dense() const { return is_row_major(shape, strides); }

  Block* block = nullptr;
  std::int64_t offset = 0;  ///< In bytes.
  DType dtype = {};
  Dims shape = {};
  Dims strides = {};
};

/// Loops, with the arguments of their kernels.
struct BoundLoops : Loops {
  std::vector<Argument> memory;
  std::vector<Argument> scalars;
  std::vector<Argument> flags;
};

/// One of `source`, `on_gpu` and `on_host` says what it does.
struct Step {
  int device;
  int piece;  ///< For a profile.
  std::vector<Argument> arguments;

  std::string source = {};
  std::int64_t blocks = 0;
  int threads = 0;
  Function kernel = nullptr;
  std::shared_ptr<const BoundLoops> map = {};  ///< What the kernel does, if it could be a stage of a stencil.

  std::function<void(Queue&, Span<const Word>)> on_gpu = {};
  std::function<Outcome(Span<const Word>)> on_host = {};
};

struct Program {
  /// An int in the host's memory, which a kernel sets if its piece fails.
  struct Alarm {
    Block* flag;
    int piece;
    Fault fault;
  };

  std::deque<Block> blocks;
  std::vector<Step> steps;
  std::vector<Alarm> alarms;
  std::vector<Buffer> settled;  ///< Copies of the inputs that last as long as it does.
};

/// Lays a program's temporaries out in one contiguous block of memory for each device.
class Slabs {
 public:
  /// Throws if they would take more than `limit` bytes. Memory from an earlier program is used again.
  void assign(Program& program, Driver& driver, std::int64_t limit) {
    std::map<Block*, Life> lives = trace_lives(program);
    std::vector<std::vector<Block*>> born(program.steps.size() + 1), dying(program.steps.size() + 1);
    for (Block& block : program.blocks) {
      if (const auto life = lives.find(&block); life != lives.end()) {
        born[life->second.first].push_back(&block);
        dying[life->second.last].push_back(&block);
      }
    }
    std::map<int, Stretch> stretches;
    std::int64_t largest_workspace = 0;
    for (std::size_t step = 0; step < born.size(); ++step) {
      for (Block* block : born[step]) {
        lives[block].offset = stretches[block->device].take(padded(*block));
        if (block->is_workspace) largest_workspace = greater_of(largest_workspace, padded(*block));
      }
      for (Block* block : dying[step])
        stretches[block->device].give_back(lives[block].offset, padded(*block));
    }

    count_ = static_cast<int>(lives.size());
    bytes_ = 0;
    for (const auto& [device, stretch] : stretches) {
      if (stretch.size - largest_workspace - count_ * alignment > limit)
        fail(Code::ResourceExhausted, "out of memory: the temporaries need ", stretch.size,
             " bytes, over the limit of ", limit);
      Buffer& slab = slabs_[device];
      if (std::cmp_less(slab.size(), stretch.size)) {
        slab = {};
        slab = Buffer(static_cast<std::size_t>(stretch.size), driver.heap(device));
      }
      bytes_ += stretch.size;
    }
    for (const auto& [block, life] : lives) block->data = slabs_[block->device].data() + life.offset;
  }

  int count() const { return count_; }
  std::int64_t bytes() const { return bytes_; }

 private:
  static constexpr std::int64_t alignment = 256;  // As cuBLAS asks of a workspace.

  struct Life {
    std::size_t first;
    std::size_t last;
    std::int64_t offset = 0;
  };

  /// A first-fit allocator that coalesces neighbouring gaps.
  struct Stretch {
    std::int64_t take(std::int64_t bytes) {
      auto gap = std::ranges::find_if(
          gaps, [&](const auto& each) { return each.second >= bytes || each.first + each.second == size; });
      const std::int64_t offset = gap != gaps.end() ? gap->first : size;
      if (gap != gaps.end()) {
        if (gap->second > bytes) gaps[offset + bytes] = gap->second - bytes;
        gaps.erase(gap);
      }
      size = greater_of(size, offset + bytes);
      return offset;
    }

    void give_back(std::int64_t offset, std::int64_t bytes) {
      if (auto after = gaps.extract(offset + bytes)) bytes += after.mapped();
      const auto next = gaps.lower_bound(offset);
      const bool joins = next != gaps.begin() && std::prev(next)->first + std::prev(next)->second == offset;
      (joins ? std::prev(next)->second : gaps[offset]) += bytes;
    }

    std::map<std::int64_t, std::int64_t> gaps;  ///< Their sizes, by offset.
    std::int64_t size = 0;
  };

  static std::int64_t padded(const Block& block) {
    return round_up(greater_of<std::int64_t>(block.bytes, 1), alignment);
  }

  static std::map<Block*, Life> trace_lives(const Program& program) {
    std::map<Block*, Life> lives;
    for (std::size_t step = 0; step < program.steps.size(); ++step) {
      for (const Argument& argument : program.steps[step].arguments) {
        if (argument.block != nullptr && argument.block->is_temporary())
          lives.try_emplace(argument.block, Life{step, step}).first->second.last = step;
      }
    }
    for (const Program::Alarm& alarm : program.alarms) lives[alarm.flag] = {0, program.steps.size()};
    return lives;
  }

  std::map<int, Buffer> slabs_;
  int count_ = 0;
  std::int64_t bytes_ = 0;
};

}  // namespace fuseflow::detail::gpu
