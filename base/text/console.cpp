#include "base/text/console.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "base/error.h"
#include "base/system/host.h"
#include "base/text/text.h"

namespace trainbench {
namespace {

std::FILE* reserved_output = nullptr;

}  // namespace

void reserve_standard_output() {
  std::fflush(stdout);
  if (reserved_output != nullptr) return;
  reserved_output = ::fdopen(::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), "w");
  // If standard output is closed, print_output will say so.
  if (reserved_output == nullptr) return;
  ::dup2(STDERR_FILENO, STDOUT_FILENO);
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
}

void print_output(std::string_view text, std::FILE* stream) {
  if (stream == stdout && reserved_output != nullptr) stream = reserved_output;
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
  return ::isatty(::fileno(stream)) != 0 && environment("NO_COLOR").empty();
}

}  // namespace trainbench
