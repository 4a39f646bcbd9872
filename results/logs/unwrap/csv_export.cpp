#include "results/logs/unwrap/csv_export.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace trainbench {
namespace {

std::string column_name(std::string_view field) {
  if (field.size() > 1 && field.starts_with('"') && field.ends_with('"')) {
    field = field.substr(1, field.size() - 2);
  }
  return lower(trim(field.substr(field.starts_with('@') ? 1 : 0)));
}

}  // namespace

CsvExport::CsvExport(Strings columns, char separator)
    : columns_(std::move(columns)), separator_(separator) {}

std::optional<CsvExport> CsvExport::with_header(std::string_view line) {
  constexpr size_t kLongestHeader = 500;
  if (line.size() > kLongestHeader) return std::nullopt;
  const size_t first = line.find_first_of(",;\t");
  const char separator = first != std::string_view::npos ? line[first] : ',';
  Strings columns = split(trim(line), separator);
  const bool is_insights = includes(columns, "@message") || includes(columns, R"("@message")");
  for (std::string& name : columns) name = column_name(name);
  static const Strings known =
      split("timestamp message logstreamname logstream ingestiontime eventid log ptr", ' ');
  const auto fits = [&](const std::string& name) {
    return is_insights ? name.find_first_of(" |") == std::string::npos : includes(known, name);
  };
  if (!includes(columns, "message") || !std::ranges::all_of(columns, fits)) return std::nullopt;
  if (!is_insights && columns.size() == 1) return std::nullopt;
  return CsvExport(std::move(columns), separator);
}

size_t CsvExport::column(std::string_view name) const {
  return std::ranges::find(columns_, name) - columns_.begin();
}

void CsvExport::feed(std::string_view text, const Consume& consume) {
  for (const char c : text) take(c, consume);
  size_t bytes = 0;
  for (const std::string& field : fields_) bytes += field.size();
  if (bytes > kMaxEntryBytes) {
    throw InputError("a CSV row is longer than the limit of {} MiB", kMaxEntryBytes >> 20);
  }
}

void CsvExport::take(char c, const Consume& consume) {
  if (place_ == Place::kQuoted) {
    if (c == '"') {
      place_ = Place::kAfterQuote;
    } else {
      fields_.back() += c;
    }
  } else if (c == '\n') {
    end_row(consume, false);
  } else if (c == separator_) {
    if (fields_.size() == columns_.size()) {
      throw InputError("a CSV row has more than its header's {} fields", columns_.size());
    }
    fields_.emplace_back();
    place_ = Place::kFieldStart;
  } else if (c == '"' && place_ != Place::kBare) {
    if (place_ == Place::kAfterQuote) fields_.back() += c;
    place_ = Place::kQuoted;
  } else if (place_ != Place::kAfterQuote) {
    fields_.back() += c;
    place_ = Place::kBare;
  } else if (c != '\r') {
    throw InputError("a CSV field goes on after its closing quote");
  }
}

void CsvExport::end_row(const Consume& consume, bool may_go_on) {
  Strings fields = std::exchange(fields_, {""});
  place_ = Place::kFieldStart;
  if (std::ranges::all_of(fields, [](const std::string& field) { return trim(field).empty(); }))
    return;
  if (fields.size() < columns_.size()) {
    throw InputError("a CSV row has {} of its header's {} fields", fields.size(), columns_.size());
  }
  // Files that were put end to end repeat the header.
  if (std::ranges::equal(fields, columns_, {}, column_name)) return;
  fields.emplace_back();  // For the columns that the file lacks.
  LogEntry entry = whole_entry(std::move(fields[column("message")]),
                               fields[std::min(column("logstreamname"), column("logstream"))],
                               entry_time(fields[column("timestamp")]));
  if (may_go_on) entry.text.pop_back();
  entry.is_sorted = true;
  consume(std::move(entry));
}

// The console's own files have no newline at their end.
bool CsvExport::finish(const Consume& consume) {
  if (fields_.size() == 1 && place_ == Place::kFieldStart) return true;
  if (place_ == Place::kQuoted || fields_.size() < columns_.size()) return false;
  const bool in_message = columns_.back() == "message";
  if (in_message && place_ == Place::kFieldStart) return false;
  end_row(consume, in_message && place_ == Place::kBare);
  return true;
}

}  // namespace trainbench
