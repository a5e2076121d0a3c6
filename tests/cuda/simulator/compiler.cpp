// NVRTC, by the host's compiler. A cubin is the path of a shared library. Each source stays in the folder
// that FUSEFLOW_KERNELS_DIR names, in the environment or else in the build, for the real NVRTC to check.
#include <nvrtc.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <string>

#include "cuda/simulator/internals.hpp"

struct _nvrtcProgram {  // NOLINT(bugprone-reserved-identifier)
  std::string source;
  std::string library = {};
  std::string log = {};
};

namespace {

/// The module's table of ShimKernels, as C++.
std::string table_of(const std::string& source) {
  const auto between = [&](std::size_t& at, const std::string& before, char after) {
    at = source.find(before, at) + before.size();
    return source.substr(at, source.find(after, at) - at);
  };
  std::string table = "extern \"C\" {\n";
  for (std::size_t at = 0; source.find("#define KERNEL ", at) != std::string::npos;) {
    const std::string name = between(at, "#define KERNEL ", '\n');
    table.append("ShimKernel shim_").append(name).append(" = describe<").append(name).append(">(");
    table.append(between(at, "__launch_bounds__(", ')')).append(");\n");
  }
  return table + "}\n";
}

nvrtcResult size_of(const std::string& text, std::size_t* size) {
  *size = text.size() + 1;
  return NVRTC_SUCCESS;
}

nvrtcResult copy_of(const std::string& text, char* letters) {
  std::memcpy(letters, text.c_str(), text.size() + 1);
  return NVRTC_SUCCESS;
}

}  // namespace

const char* nvrtcGetErrorString(nvrtcResult /*status*/) { return "the simulated NVRTC failed"; }

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* /*name*/,
                               int /*headers*/, const char* const* /*texts*/, const char* const* /*names*/) {
  *program = new _nvrtcProgram{source};
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  delete *program;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int /*count*/, const char* const* /*options*/) {
  const auto held = simulator::lock();
  const char* const chosen = std::getenv("FUSEFLOW_KERNELS_DIR");
  const std::filesystem::path folder = chosen != nullptr ? chosen : FUSEFLOW_KERNELS_DIR;
  const std::string name = folder / std::to_string(std::hash<std::string>()(program->source));
  program->library = name + ".so";
  if (std::filesystem::exists(program->library)) return NVRTC_SUCCESS;
  std::filesystem::create_directories(folder);
  const std::string own = name + "-" + std::to_string(getpid());
  std::ofstream(name + ".cu") << program->source;
  std::ofstream(own + ".cpp") << program->source << table_of(program->source);
  const std::string command =
      "c++ -std=c++17 -w -shared -fPIC -nostdlib -fno-exceptions -fno-gnu-unique -Wl,-Bsymbolic -pipe "
      "-fsanitize=alignment,bounds,integer-divide-by-zero,signed-integer-overflow "
      "-fsanitize-undefined-trap-on-error "
      "-DFUSEFLOW_SHIM_MODULE -include '" FUSEFLOW_TESTS_DIR "/cuda/simulator/shim.hpp' '" +
      own + ".cpp' -lgcc -o '" + own + "'";
  if (std::system(command.c_str()) != 0) {  // NOLINT(bugprone-command-processor)
    program->log = own + ".cpp";
    return NVRTC_ERROR_COMPILATION;
  }
  std::filesystem::remove(own + ".cpp");
  std::filesystem::rename(own, program->library);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, std::size_t* size) {
  return size_of(program->log, size);
}
nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* log) { return copy_of(program->log, log); }
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, std::size_t* size) {
  return size_of(program->library, size);
}
nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* cubin) { return copy_of(program->library, cubin); }
