#include "results/console.h"

#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "base/error.h"
#include "results/text.h"

namespace trainbench {

void print_output(std::string_view text, std::FILE* stream) {
  if (std::fwrite(text.data(), 1, text.size(), stream) != text.size() || std::fflush(stream) != 0) {
    throw InputError("cannot write the output: {}", std::generic_category().message(errno));
  }
}

void print_diagnostic(std::string_view kind, std::string_view message) {
  std::fputs(fmt::format("trainbench: {}: {}\n", kind, printable(message)).c_str(), stderr);
}

bool use_colour(std::FILE* stream) {
  // mpirun gives each rank a terminal, wherever its own output goes.
  if (std::getenv("OMPI_COMM_WORLD_RANK") != nullptr) return false;
  const char* no_colour = std::getenv("NO_COLOR");
  return ::isatty(::fileno(stream)) != 0 && (no_colour == nullptr || *no_colour == '\0');
}

}  // namespace trainbench
