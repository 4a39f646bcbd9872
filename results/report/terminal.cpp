// The report as a table for a terminal or a CI log.
#include <algorithm>

#include "results/report/report.h"

namespace trainbench {
namespace {

size_t width_of(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
}

std::string painted(std::string_view text, Verdict verdict, bool colour) {
  if (!colour) return std::string(text);
  int code = 31;
  if (verdict == Verdict::kPass) code = 32;
  if (verdict == Verdict::kInconclusive) code = 33;
  return fmt::format("\x1b[1;{}m{}\x1b[0m", code, text);
}

std::string table(const Report& report, bool colour) {
  std::vector<Strings> rows{report.headings()};
  std::vector<Verdict> verdicts;
  for (const Finding& finding : report.findings) {
    if (!finding.data) continue;
    rows.push_back(report.row(finding));
    verdicts.push_back(finding.verdict);
  }
  if (verdicts.empty()) return "";
  std::vector<size_t> widths(rows.front().size());
  for (Strings& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      row[i] = row[i].empty() ? "-" : printable(row[i]);
      widths[i] = std::max(widths[i], width_of(row[i]));
    }
  }
  std::string text;
  for (size_t r = 0; r < rows.size(); ++r) {
    for (size_t i = 0; i < widths.size(); ++i) {
      const std::string& cell = rows[r][i];
      text += i == 0 && r > 0 ? painted(cell, verdicts[r - 1], colour) : cell;
      text += i + 1 < widths.size() ? std::string(widths[i] - width_of(cell) + 2, ' ') : "\n";
    }
  }
  return text + "\n";
}

std::string explanation(const Finding& finding, bool colour) {
  // The cause of an error goes to standard error.
  if (finding.verdict == Verdict::kError) return "";
  if (finding.reason.empty() && finding.details.empty()) return "";
  std::string text = fmt::format(
      "{}: {}{}{}\n", painted(name_of(finding.verdict), finding.verdict, colour),
      printable(finding.subject), finding.reason.empty() ? "" : ": ", printable(finding.reason));
  for (const std::string& detail : finding.details) text += "  " + printable(detail) + "\n";
  return text;
}

}  // namespace

std::string to_text(const Report& report, bool colour) {
  std::string text = table(report, colour);
  for (const Finding& finding : report.findings) text += explanation(finding, colour);
  const Verdict verdict = report.verdict();
  if (text.empty() && verdict == Verdict::kError) return text;
  return text + fmt::format("verdict: {} ({})\n", painted(name_of(verdict), verdict, colour),
                            report.tally());
}

}  // namespace trainbench
