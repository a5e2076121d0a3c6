// Runs the races whose rows match a regular expression: fuseflow-loops FILTER [--check]. With --check it
// only compares their results.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <random>
#include <regex>
#include <string_view>

#include "loops/race.hpp"

namespace bench {
namespace {

double microseconds_of(const std::function<void()>& step, long calls) {
  const auto start = std::chrono::steady_clock::now();
  for (long call = 0; call < calls; ++call) step();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

std::vector<Entry>& Entries::all() {
  static std::vector<Entry> entries;
  return entries;
}

std::byte* Race::add(std::size_t count, std::size_t size, Range range,
                     void (*write)(std::byte*, std::size_t, double),
                     double (*read)(const std::byte*, std::size_t)) {
  auto& memory = memory_.emplace_back(ff::Dims{static_cast<Index>(count * size)});
  const Buffer& buffer =
      buffers_.emplace_back(Buffer{std::as_writable_bytes(std::span(memory)), count, read});
  std::minstd_rand engine(buffers_.size());
  const double step = (range.high - range.low) / (std::minstd_rand::max() + 1.0);
  engine.discard(2);
  for (std::size_t i = 0; i < count; ++i)
    write(buffer.bytes.data(), i, range.low + step * static_cast<double>(engine()));
  return buffer.bytes.data();
}

void Race::compare(const Step& loop, const Step& fused, double tolerance) {
  std::vector<std::vector<std::byte>> saved;
  saved.reserve(buffers_.size());
  for (const Buffer& buffer : buffers_) saved.emplace_back(buffer.bytes.begin(), buffer.bytes.end());
  loop();
  for (std::size_t i = 0; i < saved.size(); ++i) std::ranges::swap_ranges(saved[i], buffers_[i].bytes);
  fused();
  for (std::size_t number = 0; number < saved.size(); ++number) {
    const Buffer& buffer = buffers_[number];
    if (std::ranges::equal(saved[number], buffer.bytes)) continue;
    double scale = 0;
    for (std::size_t i = 0; i < buffer.count; ++i)
      scale = std::max(scale, std::abs(buffer.read(saved[number].data(), i)));
    for (std::size_t i = 0; i < buffer.count; ++i) {
      const double expected = buffer.read(saved[number].data(), i);
      const double actual = buffer.read(buffer.bytes.data(), i);
      if (std::abs(actual - expected) <= tolerance * scale) continue;
      std::fprintf(stderr, "%s: element %zu of array %zu is %.9g, but the loop gives %.9g\n", row_.c_str(), i,
                   number, actual, expected);
      std::exit(1);
    }
  }
}

// The variants take turns, and the best batch of each counts.
void Race::time(const std::vector<Variant>& variants) const {
  if (!is_timed_) return static_cast<void>(std::printf("%s agrees\n", row_.c_str()));
  constexpr double batch_microseconds = 100;
  const int batches = pool_ != nullptr ? 15 : 3;
  std::vector<long> calls(variants.size(), 1);
  std::vector<double> best(variants.size(), std::numeric_limits<double>::infinity());
  for (std::size_t i = 0; i < variants.size(); ++i) {
    while (microseconds_of(variants[i].step, calls[i]) < batch_microseconds * batches / 3) calls[i] *= 4;
  }
  for (int batch = 0; batch < batches; ++batch) {
    for (std::size_t i = 0; i < variants.size(); ++i)
      best[i] =
          std::min(best[i], microseconds_of(variants[i].step, calls[i]) / static_cast<double>(calls[i]));
  }
  for (std::size_t i = 0; i < variants.size(); ++i)
    std::printf("%s %s %g\n", row_.c_str(), variants[i].name, best[i]);
}

}  // namespace bench

int main(int count, char** arguments) {
  const std::regex filter(count > 1 ? arguments[1] : "");
  const bool is_timed = count < 3 || std::string_view(arguments[2]) != "--check";
  fuseflow::ThreadPool pool(2);
  for (const bench::Entry& entry : bench::Entries::all()) {
    if (!std::regex_search(entry.row, filter)) continue;
    bench::Race race(entry.row, entry.row.starts_with("sweep/") ? nullptr : &pool, is_timed);
    entry.run(race);
  }
}
