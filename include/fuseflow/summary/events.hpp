// TensorBoard's event files. A record is a length of eight bytes and an Event message, each followed by its
// checksum.
#pragma once

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "fuseflow/core/fork_hook.hpp"
#include "fuseflow/core/fork_safe_mutex.hpp"
#include "fuseflow/io/checksum.hpp"
#include "fuseflow/io/meta_graph.hpp"

namespace fuseflow::summary {

/// Writes a new event file in a folder, which it makes if need be. Each event is handed to the system at
/// once, so TensorBoard sees it and it outlives the program. Several threads may use one writer.
class FileWriter {
 public:
  explicit FileWriter(const std::filesystem::path& folder) {
    detail::make_folder(folder);
    char host[256] = {};
    gethostname(host, sizeof host - 1);
    static std::atomic<int> count = 0;
    do {
      path_ = folder / detail::text("events.out.tfevents.", static_cast<std::int64_t>(now()), ".",
                                    std::string_view(host), ".", getpid(), ".", count++);
      file_ = detail::Descriptor(path_, O_WRONLY | O_CREAT | O_EXCL | O_APPEND);
    } while (!file_.is_open() && errno == EEXIST);
    if (!file_.is_open()) refuse();
    add("file_version", "brain.Event:2", 0);
  }

  FileWriter(const std::filesystem::path& folder, const Graph& graph) : FileWriter(folder) {
    add_graph(graph);
  }

  const std::filesystem::path& path() const { return path_; }

  void add_graph(const Graph& graph) {
    const GraphDef def = detail::Exporter(*detail::state_of(graph), true).run();
    add("graph_def", detail::proto::encode(def), 0);
    add("meta_graph_def", detail::meta_graph_message(*detail::state_of(graph), def).joined(), 0);
  }

  /// Adds the value that a run returned for a summary op.
  void add_summary(const AnyArray& summary, std::int64_t step = 0) {
    const std::string_view bytes = *summary.as<std::string_view, Shape<>>().data();
    detail::proto::guarded([&] {
      for (detail::proto::Reader values(detail::proto::Type::Summary, bytes); values.next();) values.bytes();
    });
    add("summary", bytes, step);
  }

  /// Adds a number that was computed outside the graph.
  void add_scalar(std::string_view tag, double value, std::int64_t step = 0) {
    using namespace detail::proto;
    const std::string one =
        Writer(Type::SummaryValue).bytes("tag", tag).real("simple_value", static_cast<float>(value)).data;
    add("summary", Writer(Type::Summary).bytes("value", one).data, step);
  }

  /// Waits until all that was added is on the disk.
  void flush() { write({}, true); }

  void close() {
    const std::lock_guard alone(mutex_);
    const detail::Descriptor file = std::move(file_);
    if (file.is_open() && !file.sync()) refuse();
  }

 private:
  static double now() {
    return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
  }

  [[noreturn]] void refuse() const { detail::refuse_write(path_, detail::last_error()); }

  void add(std::string_view field, std::string_view value, std::int64_t step) {
    using namespace detail;
    const std::string event = proto::Writer(proto::Type::Event)
                                  .real("wall_time", now())
                                  .integer("step", step)
                                  .bytes(field, value)
                                  .data;
    std::string record;
    append_fixed(record, std::uint64_t{event.size()});
    append_fixed(record, masked(crc32c(record)));
    append_fixed(record += event, masked(crc32c(event)));
    write(record, false);
  }

  /// No reader gets past a record that was cut short, so a failure closes the file.
  void write(std::string_view bytes, bool syncs) {
    const std::lock_guard alone(mutex_);
    if (!file_.is_open())
      detail::fail(Code::FailedPrecondition, "the writer of '", path_.string(), "' is closed");
    if (file_.write(bytes) && (!syncs || file_.sync())) return;
    const detail::Descriptor broken = std::move(file_);
    refuse();
  }

  std::filesystem::path path_;
  detail::Descriptor file_;
  detail::ForkSafeMutex mutex_;
};

struct Histogram {
  double min = 0;
  double max = 0;
  double num = 0;
  double sum = 0;
  double sum_squares = 0;
  std::vector<double> bucket_limit = {};  ///< The upper end of each.
  std::vector<double> bucket = {};
};

/// One value of a summary. It holds one of the four kinds that fuseflow writes, or none if it is of another.
struct Value {
  std::string tag = {};
  std::optional<float> scalar = {};
  std::optional<Histogram> histogram = {};
  std::string png = {};
  AnyArray tensor = {};
};

struct Event {
  double wall_time = 0;
  std::int64_t step = 0;
  std::string file_version = {};
  std::string graph_def = {};  ///< Serialized, like the next.
  std::string meta_graph_def = {};
  std::vector<Value> values = {};
};

}  // namespace fuseflow::summary

namespace fuseflow::detail::proto {

inline summary::Histogram decode_histogram(Reader reader) {
  summary::Histogram made;
  double* const totals[] = {&made.min, &made.max, &made.num, &made.sum, &made.sum_squares};
  while (reader.next()) {
    reader.numbers<double>([&](double value) {
      const std::size_t place = reader.field().number - 1;
      place < std::size(totals) ? void(*totals[place] = value)
                                : (reader.is("bucket") ? made.bucket : made.bucket_limit).push_back(value);
    });
  }
  return made;
}

inline summary::Value decode_value(Reader reader) {
  summary::Value value;
  while (reader.next()) {
    if (reader.is("tag")) value.tag = reader.bytes();
    if (reader.is("simple_value")) reader.numbers<float>([&](float number) { value.scalar = number; });
    if (reader.is("histo")) value.histogram = decode_histogram(reader.message());
    if (reader.is("tensor")) value.tensor = Decoder::tensor(reader.bytes());
    if (!reader.is("image")) continue;
    for (Reader image = reader.message(); image.next();) {
      if (image.is("encoded_image_string")) value.png = image.bytes();
    }
  }
  return value;
}

inline summary::Event decode_event(Reader reader) {
  summary::Event event;
  while (reader.next()) {
    if (reader.is("wall_time")) reader.numbers<double>([&](double time) { event.wall_time = time; });
    if (reader.is("step")) event.step = reader.integer();
    if (reader.is("file_version")) event.file_version = reader.bytes();
    if (reader.is("graph_def")) event.graph_def = reader.bytes();
    if (reader.is("meta_graph_def")) event.meta_graph_def = reader.bytes();
    if (!reader.is("summary")) continue;
    for (Reader values = reader.message(); values.next();)
      event.values.push_back(decode_value(values.message()));
  }
  return event;
}

}  // namespace fuseflow::detail::proto

namespace fuseflow::summary {

/// Reads the events of a file. It ignores a truncated last event, as a crash may leave, and throws at any
/// other damage.
inline std::vector<Event> read_events(const std::filesystem::path& path, const GraphDefLimits& limits = {}) {
  using namespace detail;
  const std::string file = read_file(path, limits.max_file_bytes);
  std::vector<std::string_view> records;
  std::vector<Event> events;
  const auto checked = [&](std::size_t offset, std::size_t size) {
    const std::string_view bytes = std::string_view(file).substr(offset, size);
    if (masked(crc32c(bytes)) == fixed_at<std::uint32_t>(file, offset + size)) return bytes;
    fail(Code::DataLoss, "it is corrupt, or not an event file: the checksum of record ", records.size(),
         " is wrong");
  };
  naming_file(path, [&] {
    for (std::size_t offset = 0; file.size() - offset >= 16;) {
      const auto size = fixed_at<std::uint64_t>(checked(offset, 8), 0);
      if (size > file.size() - offset - 16) break;
      records.push_back(checked(offset + 12, size));
      offset += size + 16;
    }
    proto::guarded([&] {
      proto::ConstantBudget budget(limits);
      for (const std::string_view record : records) budget.count({proto::Type::Event, record});
      for (const std::string_view record : records)
        events.push_back(proto::decode_event({proto::Type::Event, record}));
    });
  });
  return events;
}

}  // namespace fuseflow::summary
