// Reads what a piece of code writes to standard error.
#pragma once

#include <doctest/doctest.h>
#include <unistd.h>

#include <cstddef>
#include <cstdio>
#include <string>

namespace support {

template <class Action>
std::string standard_error_of(const Action& action) {
  struct Redirection {
    ~Redirection() {
      dup2(original, STDERR_FILENO);
      close(original);
      std::fclose(file);
    }

    std::FILE* file;
    int original;
  };
  std::FILE* const file = std::tmpfile();
  REQUIRE(file != nullptr);
  const Redirection guard{file, dup(STDERR_FILENO)};
  dup2(fileno(file), STDERR_FILENO);
  action();
  std::string text(static_cast<std::size_t>(lseek(fileno(file), 0, SEEK_END)), '\0');
  REQUIRE(pread(fileno(file), text.data(), text.size(), 0) == std::ssize(text));
  return text;
}

}  // namespace support
