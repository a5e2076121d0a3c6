// Trains a classifier of Fashion-MNIST. If it is stopped and started again, it goes on from its last
// checkpoint, and ends with the same weights.
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cstdint>
#include <exception>
#include <filesystem>
#include <iomanip>
#include <iostream>
#include <numeric>
#include <optional>
#include <random>
#include <stdexcept>
#include <string>
#include <tuple>
#include <vector>

#include "model.hpp"

namespace fashion {
namespace {

constexpr std::string_view usage = R"(Usage: fashion-mnist [option...]

  --data FOLDER   has the four IDX files (default: /usr/share/datasets/fashion-mnist)
  --log FOLDER    for checkpoints and TensorBoard's events (default: fashion_mnist_log/dense, or /conv)
  --conv          train a small convolutional network, and not 784-256-10
  --epochs N      (default 5)
  --steps N       stop at this training step, whatever the epochs
  --distributed   in an MPI build, share each batch among the ranks that mpirun started
  --threads N     (default 1)
  --device NAME   cpu:0 (default), or in a CUDA build gpu:0 and so on
  --log-placement in a CUDA build, show where each node runs
)";

constexpr std::int64_t batch_size = 128;

struct Settings {
  std::filesystem::path data = "/usr/share/datasets/fashion-mnist";
  std::filesystem::path log;
  bool is_convolutional = false;
  int epochs = 5;
  int steps = 0;
  bool is_distributed = false;
  int threads = 1;
  std::string device;
  bool logs_placement = false;
};

int positive(const std::string& word) {
  int number = 0;
  const char* const end = word.data() + word.size();
  if (std::from_chars(word.data(), end, number).ptr == end && number > 0) return number;
  throw std::invalid_argument("expected a positive number, but got '" + word + "'");
}

Settings parse(const std::vector<std::string>& words) {
  Settings settings;
  for (auto word = words.begin(); word != words.end(); ++word) {
    const std::string& flag = *word;
    const auto value = [&] {
      return ++word != words.end() ? *word : throw std::invalid_argument(flag + " needs a value");
    };
    if (flag == "--data") {
      settings.data = value();
    } else if (flag == "--log") {
      settings.log = value();
    } else if (flag == "--conv") {
      settings.is_convolutional = true;
    } else if (flag == "--epochs") {
      settings.epochs = positive(value());
    } else if (flag == "--steps") {
      settings.steps = positive(value());
    } else if (flag == "--distributed") {
      settings.is_distributed = true;
    } else if (flag == "--threads") {
      settings.threads = positive(value());
    } else if (flag == "--device") {
      settings.device = value();
    } else if (flag == "--log-placement") {
      settings.logs_placement = true;
    } else {
      throw std::invalid_argument("there is no option " + flag);
    }
  }
  if (settings.log.empty())
    settings.log = settings.is_convolutional ? "fashion_mnist_log/conv" : "fashion_mnist_log/dense";
  return settings;
}

/// The images of each training step. They follow from its number alone, so a restart changes none.
class Batches {
 public:
  explicit Batches(const idx::LabelledImages& all) : all_(all), order_(all.count) {}

  std::int64_t per_epoch() const { return (all_.count + batch_size - 1) / batch_size; }

  const idx::LabelledImages& at(std::int64_t step) {
    if (step / per_epoch() != epoch_) {
      epoch_ = step / per_epoch();
      std::iota(order_.begin(), order_.end(), 0);
      std::shuffle(order_.begin(), order_.end(), std::mt19937_64(epoch_));
    }
    const std::int64_t first = step % per_epoch() * batch_size;
    batch_.count = std::min(batch_size, all_.count - first);
    batch_.pixels.resize(batch_.count * idx::pixels_per_image);
    batch_.labels.resize(batch_.count);
    for (std::int64_t i = 0; i < batch_.count; ++i) {
      std::copy_n(&all_.pixels[order_[first + i] * idx::pixels_per_image], idx::pixels_per_image,
                  &batch_.pixels[i * idx::pixels_per_image]);
      batch_.labels[i] = all_.labels[order_[first + i]];
    }
    return batch_;
  }

 private:
  const idx::LabelledImages& all_;
  std::vector<std::int64_t> order_;
  std::int64_t epoch_ = -1;
  idx::LabelledImages batch_;
};

/// Up to `most` images, from number `first` on.
ff::Feeds feeds_of(const Model& model, const idx::LabelledImages& images, std::int64_t first = 0,
                   std::int64_t most = batch_size) {
  const std::int64_t count = std::min(most, images.count - first);
  return {{model.pixels,
           ff::view<dyn, idx::pixels_per_image>(&images.pixels[first * idx::pixels_per_image], count)},
          {model.labels, ff::view<dyn>(&images.labels[first], count)}};
}

ff::Feeds share_of(const Model& model, const idx::LabelledImages& batch, const Team& team) {
  if (team.size > batch.count) throw std::invalid_argument("there are more ranks than images in a batch");
  const std::int64_t first = batch.count * team.rank / team.size;
  const std::int64_t count = batch.count * (team.rank + 1) / team.size - first;
  ff::Feeds feeds = feeds_of(model, batch, first, count);
  feeds.emplace_back(model.weight, static_cast<float>(count * team.size) / static_cast<float>(batch.count));
  return feeds;
}

double accuracy(ff::Session& session, const Model& model, const idx::LabelledImages& images) {
  double right = 0;
  for (std::int64_t first = 0; first < images.count; first += batch_size)
    right += session.run(model.right, feeds_of(model, images, first)).item();
  return right / static_cast<double>(images.count);
}

/// A terminal's line is drawn again and again, and a file gets only the finished one.
void show_progress(std::int64_t epoch, std::int64_t done, std::int64_t steps, double loss) {
  const bool is_terminal = isatty(STDOUT_FILENO) != 0;
  if (!is_terminal && done < steps) return;
  const std::int64_t filled = 30 * done / steps;
  std::cout << (is_terminal ? "\r" : "") << "epoch " << epoch << " [" << std::string(filled, '#')
            << std::string(30 - filled, '.') << "] loss " << std::setprecision(4) << loss << std::flush;
}

/// Every rank makes every run, and rank 0 alone shows and writes what they give.
void train(const Settings& settings) {
  const Team team(settings.is_distributed);
  const idx::Dataset data = idx::read_dataset(settings.data);
  const Model model(settings.is_convolutional, team);
  ff::train::Saver saver({.max_to_keep = 2});
  saver.recover_last_checkpoints(ff::train::all_checkpoints(settings.log));
  ff::SessionOptions options = team.session_options;
  options.threads = settings.threads;
  options.device = settings.device;
  options.log_device_placement = settings.logs_placement;
  ff::Session session(ff::get_default_graph(), options);
  if (team.rank != 0) std::cout.setstate(std::ios::failbit);
  if (const auto checkpoint = ff::train::latest_checkpoint(settings.log)) {
    saver.restore(session, *checkpoint);
    std::cout << "resuming from " << *checkpoint << '\n';
  } else {
    session.run(model.train.initializer);
  }
  std::optional<ff::summary::FileWriter> writer;
  if (team.rank == 0) writer.emplace(settings.log, session.graph());

  Batches batches(data.train);
  const std::int64_t steps = batches.per_epoch();
  const std::int64_t end = settings.steps > 0 ? settings.steps : settings.epochs * steps;
  const auto start = std::chrono::steady_clock::now();
  std::cout << std::fixed;
  for (std::int64_t step = session.run(model.step).item(); step < end;) {
    const std::int64_t count = std::min(steps - step % steps, end - step);
    double total_loss = 0;
    for (std::int64_t done = 1; done <= count; ++done) {
      const auto [loss, nothing] =
          session.run(std::tuple{model.loss, model.train.step}, share_of(model, batches.at(step++), team));
      total_loss += loss.item();
      if (!writer || (done % 10 != 0 && done < count)) continue;
      writer->add_scalar("train/loss", loss.item(), step);
      show_progress((step - 1) / steps + 1, done, count, total_loss / static_cast<double>(done));
    }
    const double score = accuracy(session, model, data.test);
    const auto summaries = session.run(model.summaries, feeds_of(model, data.test));
    if (writer) {
      writer->add_scalar("test/accuracy", score, step);
      writer->add_summary(summaries, step);
    }
    saver.save(session, settings.log / "model", {.global_step = step});
    std::cout << ", test accuracy " << std::setprecision(2) << 100 * score << "%\n" << std::flush;
  }
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  std::cout << std::setprecision(2) << "test accuracy " << 100 * accuracy(session, model, data.test)
            << "% after " << time.count() << " s; see tensorboard --logdir " << settings.log << '\n';
}

}  // namespace
}  // namespace fashion

int main(int argc, char** argv) {
  try {
    if (argc == 2 && argv[1] == std::string_view("--help")) {
      std::cout << fashion::usage;
    } else {
      fashion::train(fashion::parse({argv + 1, argv + argc}));
    }
    return 0;
  } catch (const std::invalid_argument& error) {
    std::cerr << error.what() << "\n\n" << fashion::usage;
    return 2;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
