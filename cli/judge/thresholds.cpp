// `trainbench thresholds lint` and `trainbench thresholds derive`.
#include "base/system/outcome.h"
#include "base/text/console.h"
#include "cli/commands.h"
#include "cli/judge/judging.h"
#include "results/record/store.h"
#include "thresholds/derive.h"
#include "thresholds/lint.h"

namespace trainbench {
namespace {

struct LintOptions {
  Strings files;
  Strings known;
};

int lint_files(const LintOptions& options) {
  const Strings known = split(lower(join(options.known, ",")), ',');
  size_t problems = 0;
  size_t tables = 0;
  for (const std::string& file : options.files) {
    const Thresholds thresholds = load_thresholds(file);
    tables += thresholds.size();
    for (const LintMessage& message : lint(thresholds, known)) {
      if (!message.is_note) ++problems;
      print_output(
          printable(fmt::format("{}: {}: {} [{}]", message.place,
                                message.is_note ? "note" : "problem", message.text, message.code)) +
          "\n");
    }
  }
  print_output(fmt::format("{} in {}\n", count_of(problems, "problem"), count_of(tables, "table")));
  return exit_status(problems > 0 ? Verdict::kFail : Verdict::kPass);
}

Command lint_command() {
  Command command("lint", "Find dead rows, version gaps and unknown names in tables",
                  "trainbench thresholds lint limits.json");
  auto& options = command.state<LintOptions>();
  command.texts("FILE", "FILE", options.files, "Table files, or shipped tables' names");
  command.texts("--known", "NAME", options.known, "A metric, key or library of your own");
  command.action = [&options] { return lint_files(options); };
  return command;
}

struct Derivation {
  Strings records;
  std::string output = "-";
  DeriveOptions options;
};

int derive(const Derivation& derivation) {
  const RecordSet set = load_records(derivation.records);
  if (!set.absent.empty()) throw InputError("{}", set.absent.front());
  const Proposal proposal = derive_thresholds(set.records, derivation.options);
  for (const DamagedFile& file : set.damaged) print_diagnostic("warning", file.message);
  for (const std::string& note : set.notes) print_diagnostic("warning", note);
  for (const std::string& note : proposal.notes) print_diagnostic("warning", note);
  if (proposal.text.empty() && !proposal.too_few_runs) {
    throw InputError("no sound run has a metric to set a limit on");
  }
  if (derivation.output == "-") {
    print_output(proposal.text);
  } else if (!proposal.text.empty()) {
    write_outcome(derivation.output, proposal.text, Outcome::kResult);
  }
  for (const std::string& limit : proposal.limits)
    print_output(printable(limit) + "\n", derivation.output == "-" ? stderr : stdout);
  return exit_status(proposal.too_few_runs ? Verdict::kInconclusive : Verdict::kPass);
}

Command derive_command() {
  Command command("derive", "Propose a table from good runs",
                  "trainbench thresholds derive results/ --output limits.json");
  auto& derivation = command.state<Derivation>();
  DeriveOptions& options = derivation.options;
  command.paths("RECORD", "RECORD", derivation.records, "Files or folders");
  declare_metric_choice(command, options.metrics);
  command.percentage("--min-margin", options.min_margin, "The least margin; default 2%");
  command.percentage("--margin", options.margin, "A fixed margin, whatever the runs' spread");
  command.text("--output", "FILE", derivation.output, "Default: standard output").writes =
      Writes::kTable;
  command.action = [&derivation] { return derive(derivation); };
  return command;
}

}  // namespace

Command thresholds_command() {
  Command command("thresholds", "Lint a table, or derive one from good runs",
                  "trainbench thresholds lint limits.json");
  command.subcommands = {lint_command(), derive_command()};
  return command;
}

}  // namespace trainbench
