// The report as one HTML file with no scripts and nothing to fetch.
#include "base/release.h"
#include "results/report/report.h"

namespace trainbench {
namespace {

constexpr std::string_view kStyle =
#include "report_css.inc"
    ;

// Each cell carries its heading, which a narrow screen shows in place of the header row.
std::string cells_html(const Strings& columns, const Strings& cells, size_t first = 0) {
  std::string html;
  for (size_t i = first; i < cells.size(); ++i) {
    html += fmt::format(R"(<td data-label="{}"{}>{}</td>)", escape_markup(columns[i]),
                        cells[i].size() <= 24 ? R"( class="short")" : "", escape_markup(cells[i]));
  }
  return html;
}

std::string table_html(const Strings& columns, const std::string& rows) {
  std::string head;
  for (const std::string& column : columns) head += "<th>" + escape_markup(column) + "</th>";
  return fmt::format(
      R"(<div class="table"><table><thead><tr>{}</tr></thead><tbody>{}</tbody></table></div>)",
      head, rows);
}

std::string to_html(const Grid& grid) {
  std::string rows;
  for (const Strings& row : grid.rows) rows += "<tr>" + cells_html(grid.columns, row) + "</tr>\n";
  return fmt::format("<figure><figcaption>{}</figcaption>{}</figure>", escape_markup(grid.title),
                     table_html(grid.columns, rows));
}

std::string list_html(const Strings& items) {
  std::string html;
  for (const std::string& item : items) html += "<li>" + escape_markup(item) + "</li>";
  return items.empty() ? "" : "<ul>" + html + "</ul>";
}

std::string findings_html(const Report& report) {
  const Strings headings = report.headings();
  std::string rows;
  for (const Finding* finding : report.by_severity()) {
    rows += fmt::format("<tr><td>{}</td>{}</tr>\n", badge(finding->verdict),
                        cells_html(headings, report.row(*finding), 1));
    if (finding->reason.empty() && finding->details.empty()) continue;
    rows += fmt::format(R"(<tr class="why"><td></td><td colspan="{}">{}{}</td></tr>)",
                        headings.size() - 1, escape_markup(finding->reason),
                        list_html(finding->details));
  }
  return table_html(headings, rows);
}

std::string section_html(const Section& section) {
  if (section.figures.empty()) return "";
  std::string html;
  for (const Figure& figure : section.figures) {
    html += std::visit([](const auto& each) { return to_html(each); }, figure) + "\n";
  }
  return fmt::format("<section><h2>{}</h2><div class=\"figures\">\n{}</div></section>\n",
                     escape_markup(section.title), html);
}

}  // namespace

std::string to_html(const Report& report) {
  std::string body = findings_html(report);
  if (!report.notes.empty())
    body += "<section><h2>Notes</h2>" + list_html(report.notes) + "</section>\n";
  for (const Section& section : report.sections) body += section_html(section);
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{verdict}: trainbench {command}</title>
<style>{style}</style>
</head>
<body>
<header><h1>{badge}</h1><p>trainbench {command}: {tally}</p></header>
<main>
{body}</main>
<footer>trainbench {release}</footer>
</body>
</html>
)",
                     fmt::arg("verdict", name_of(report.verdict())),
                     fmt::arg("command", report.command), fmt::arg("style", kStyle),
                     fmt::arg("badge", badge(report.verdict())), fmt::arg("tally", report.tally()),
                     fmt::arg("body", body), fmt::arg("release", release()));
}

}  // namespace trainbench
