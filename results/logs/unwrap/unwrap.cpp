#include "results/logs/unwrap/unwrap.h"

#include <re2/re2.h>

#include <memory>
#include <utility>

#include "base/error.h"
#include "results/logs/unwrap/csv_export.h"
#include "results/logs/unwrap/entries.h"
#include "results/logs/unwrap/json_entries.h"
#include "results/logs/unwrap/json_scanner.h"
#include "results/logs/unwrap/prefixes.h"

namespace trainbench {
namespace {

constexpr size_t kMaxHeldLineBytes = size_t{1} << 20;
constexpr int kMaxWrappers = 6;

// Carries the sink's own errors, which name their place, past the layers' handlers.
struct PlacedError : InputError {
  explicit PlacedError(const InputError& error) : InputError(error) {}
};

bool matches(std::string_view text, const RE2& pattern) {
  return RE2::PartialMatch({text.begin(), text.size()}, pattern);
}

// Spares the lines of a plain log every other test.
bool may_be_wrapped(std::string_view line) {
  static const RE2 marks(R"([{\[](?:\s*"|\s*(?:\z|#01))|std(?:out|err) [FP]|EVENTS\t|(?i:message))",
                         RE2::Latin1);
  return matches(line, marks);
}

std::string_view without_line_ending(std::string_view line) {
  for (const std::string_view ending : {"\n", "\r", "#015"}) {
    if (line.ends_with(ending)) line.remove_suffix(ending.size());
  }
  return line;
}

// A JSON value that is being read. Until it yields an entry, it may be one that the job printed.
struct OpenJson {
  JsonScanner scanner;
  std::string original;
  bool lists_messages = false;
  bool is_wrapper = false;
};

// Takes off one wrapper. What was inside goes to another layer, and all other text to the sink.
class Layer {
 public:
  Layer(const TextSink& sink, Wrapping& wrapping, int depth)
      : sink_(sink),
        wrapping_(wrapping),
        depth_(depth),
        entries_([this](std::string_view text) { inner().feed(text); }, wrapping) {}

  [[nodiscard]] int64_t line_number() const { return line_number_; }

  void feed(std::string_view piece) {
    while (!piece.empty()) {
      const size_t length = std::min(piece.substr(0, kMaxHeldLineBytes).find('\n'),
                                     std::min(piece.size(), kMaxHeldLineBytes) - 1) +
                            1;
      line_ += piece.substr(0, length);
      piece.remove_prefix(length);
      if (line_.ends_with('\n') || line_.size() > kMaxHeldLineBytes) take_held();
    }
  }

  void finish() {
    at_end_ = true;
    if (!line_.empty()) take_held();
    const bool in_json = json_.has_value();
    if (in_json && !is_damaged_wrapper()) pass_json();
    const bool whole_rows = !csv_ || csv_->finish(add_entry_);
    entries_.finish();
    if (inner_) inner_->finish();
    if (!why_partial_.empty()) wrapping_.why_incomplete = why_partial_;
    if (in_json || !whole_rows || in_text_event_ || cut_) {
      wrapping_.why_incomplete = "the log stops in the middle of an entry or a JSON value";
    }
  }

 private:
  Layer& inner() {
    if (depth_ == kMaxWrappers) {
      throw InputError("the log is in more than the limit of {} wrappers", kMaxWrappers);
    }
    if (!inner_) inner_ = std::make_unique<Layer>(sink_, wrapping_, depth_ + 1);
    return *inner_;
  }

  void take_held() {
    bool starts_line = std::exchange(at_line_start_, line_.ends_with('\n'));
    for (std::string_view text = line_; !text.empty(); starts_line = true) {
      text = take(text, starts_line);
    }
    if (at_line_start_) ++line_number_;
    line_.clear();
  }

  // Returns what follows the end of a wrapper on the same line.
  std::string_view take(std::string_view text, bool starts_line) {
    if (csv_) {
      csv_->feed(text.substr(starts_line && csv_is_prefixed_ ? prefix_length(text) : 0),
                 add_entry_);
    } else if (json_) {
      return take_json(text, starts_line ? prefix_length(text) : 0);
    } else if (in_text_event_) {
      take_text_event(text.substr(starts_line ? prefix_length(text) : 0));
    } else if (!(starts_line || after_entry_) || !may_be_wrapped(text)) {  // NOLINT(*-branch-clone)
      pass(text);  // Most lines end here, before any prefix is looked for.
    } else if (const size_t prefix = prefix_length(text); opens_json(text.substr(prefix))) {
      return take_json(text, prefix);
    } else if (!take_cri(text, prefix) && !opens_text_event(text.substr(prefix)) &&
               !opens_csv(text, prefix)) {
      pass(text);
    }
    return {};
  }

  void pass(std::string_view text) {
    if (after_entry_ && at_end_ && text.size() == line_.size() && !trim(text).empty()) {
      // What is left of an entry that was cut at its start looks like any other text.
      static const RE2 entry_start(R"(^(?:[\d\-:.TZ+]+(?: \w{0,6} ?)?|\[|EV\w*)$)", RE2::Latin1);
      cut_ = matches(text, entry_start) || matches(text.substr(prefix_length(text)), entry_start);
    }
    after_entry_ = false;
    has_passed_text_ = true;
    entries_.end_list();
    sink_(text);
  }

  void add(LogEntry entry) {
    after_entry_ = true;
    entries_.add(std::move(entry));
  }

  // "2026-03-01T02:00:00.123456789Z stdout F text", with P for a part of a line.
  bool take_cri(std::string_view line, size_t prefix) {
    static const RE2 header(R"((stdout|stderr) ([FP])(?::\S*)?(?: |\r?\n|\z))", RE2::Latin1);
    static const RE2 stamp(R"((\d{4}-\S+) $)", RE2::Latin1);
    re2::StringPiece rest(line.begin() + prefix, line.size() - prefix);
    std::string stream;
    char tag = 0;
    if (prefix == 0 || !RE2::Consume(&rest, header, &stream, &tag)) return false;
    if (!at_line_start_ && !at_end_) throw InputError("an entry is longer than the limit of 1 MiB");
    std::string time;
    if (!wrapping_.started_at) RE2::PartialMatch({line.begin(), prefix}, stamp, &time);
    std::string text(without_line_ending({rest.data(), rest.size()}));
    if (tag == 'F' && at_line_start_) text += '\n';
    cut_ = at_end_ && (tag == 'P' || text.empty());
    add({.text = std::move(text), .stream = std::move(stream), .time = entry_time(time)});
    return true;
  }

  // The AWS CLI's `--output text` prints an event's members in the order of their names.
  bool opens_text_event(std::string_view line) {
    static const RE2 head(R"(EVENTS\t(?:\d+\t\d{13}\t[^\t]+|\d{13})\t)", RE2::Latin1);
    re2::StringPiece rest(line.begin(), line.size());
    if (!RE2::Consume(&rest, head)) return false;
    take_text_event({rest.data(), rest.size()});
    return true;
  }

  void take_text_event(std::string_view text) {
    static const RE2 tail(R"(^\t\d{13}$)", RE2::Latin1);
    constexpr size_t kTailBytes = 14;
    const std::string_view bare = without_line_ending(text);
    const size_t end = bare.size() - std::min(bare.size(), kTailBytes);
    in_text_event_ = !matches(bare.substr(end), tail);
    if (in_text_event_) {
      add({.text = std::string(text)});
    } else {
      add(whole_entry(std::string(bare.substr(0, end)), "", entry_time(bare.substr(end))));
    }
  }

  bool opens_csv(std::string_view line, size_t prefix) {
    csv_ = CsvExport::with_header(line.substr(prefix));
    csv_is_prefixed_ = prefix > 0;
    return csv_.has_value();
  }

  bool opens_json(std::string_view line) {
    static const RE2 objects(R"(^(?:#01\d|\s)*(?:\[\s*)*(?:\{\s*"|[{\[]\s*(?:\z|#01)))",
                             RE2::Latin1);
    // A job may print a short list of words, but a whole log is longer.
    static const RE2 messages(R"(^\[(?:\s*\z|\s*(?:"(?:[^"\\]|\\.)*",\s*){3}))", RE2::Latin1);
    const bool lists_messages = (!has_passed_text_ || after_entry_) && matches(line, messages);
    if (!lists_messages && !matches(line, objects)) return false;
    json_.emplace().lists_messages = lists_messages;
    return true;
  }

  std::string_view take_json(std::string_view text, size_t prefix) {
    using Found = JsonScanner::Found;
    std::string_view rest = text.substr(prefix);
    Found found = json_->scanner.scan(rest);
    while (found == Found::kItem && take_item()) found = json_->scanner.scan(rest);
    if (found == Found::kEnd && end_json()) {
      json_.reset();
      static const RE2 filler(R"((?:[\s,]|#01\d|\x1b\[[\d;]*m)*)", RE2::Latin1);
      re2::StringPiece next(rest.begin(), rest.size());
      RE2::Consume(&next, filler);
      return {next.data(), next.size()};
    }
    if (found == Found::kFault && is_damaged_wrapper()) {
      throw InputError("the wrapper's JSON is damaged, or has an entry over the limit of {} MiB",
                       kMaxEntryBytes >> 20);
    }
    if (json_->is_wrapper) return {};
    // The line that shows an earlier one to be no JSON may itself start a wrapper.
    const bool starts_anew =
        found == Found::kFault && !json_->original.empty() && json_->original.ends_with('\n');
    if (!starts_anew) json_->original += text;
    if (found != Found::kNothing || json_->original.size() > kMaxEntryBytes) pass_json();
    return starts_anew ? text : std::string_view();
  }

  [[nodiscard]] bool is_damaged_wrapper() const {
    static const RE2 start(R"re(^\{"log":|"(?:events|logEvents)":\[|"@(?:message|timestamp)")re",
                           RE2::Latin1);
    return json_->is_wrapper || after_entry_ || matches(json_->scanner.envelope(), start) ||
           matches(json_->scanner.item(), start);
  }

  // Absent if the text is the job's own.
  [[nodiscard]] std::optional<LogEntry> entry_in(const std::string& text) const {
    try {
      return json_->lists_messages && text.starts_with('"') ? json_message(text) : json_entry(text);
    } catch (const InputError&) {
      if (is_damaged_wrapper()) throw;
      return std::nullopt;
    }
  }

  bool take_item() {
    auto entry = entry_in(json_->scanner.item());
    if (!entry && json_->is_wrapper) throw InputError("an event has no message");
    if (!entry) return false;
    if (!std::exchange(json_->is_wrapper, true)) {
      json_->original = std::string();
      entries_.end_list();
    }
    entry->is_sorted = true;
    ++events_;
    add(*std::move(entry));
    return true;
  }

  bool end_json() {
    const JsonScanner& scanner = json_->scanner;
    if (json_->is_wrapper || (scanner.has_list() && after_entry_)) {
      entries_.end_list();
      why_partial_ = why_page_is_partial(scanner.envelope(), events_);
      return true;
    }
    auto entry = entry_in(scanner.envelope());
    if (!entry) return false;
    add(*std::move(entry));
    return true;
  }

  void pass_json() {
    const std::string text = std::move(json_->original);
    json_.reset();
    pass(text);
  }

  const TextSink& sink_;
  Wrapping& wrapping_;
  int depth_;
  EntryJoiner entries_;
  CsvExport::Consume add_entry_ = [this](LogEntry entry) { add(std::move(entry)); };
  std::unique_ptr<Layer> inner_;
  std::optional<OpenJson> json_;
  std::optional<CsvExport> csv_;
  std::string line_;         // A very long one is taken in parts.
  std::string why_partial_;  // Of the last page.
  int64_t line_number_ = 1;
  int64_t events_ = 0;
  bool at_line_start_ = true;
  bool at_end_ = false;
  bool after_entry_ = false;
  bool has_passed_text_ = false;
  bool csv_is_prefixed_ = false;
  bool in_text_event_ = false;
  bool cut_ = false;
};

}  // namespace

Wrapping unwrap_log(TextStream& stream, const TextSink& sink) {
  const TextSink placing_sink = [&](std::string_view text) {
    try {
      sink(text);
    } catch (const InputError& error) {
      throw PlacedError(error);
    }
  };
  Wrapping wrapping;
  Layer layer(placing_sink, wrapping, 0);
  for (bool ended = false; !ended;) {
    const std::string piece = stream.next();
    ended = piece.empty();
    try {
      ended ? layer.finish() : layer.feed(piece);
    } catch (const PlacedError&) {
      throw;
    } catch (const InputError& error) {
      throw InputError("{}:{}: {}", stream.name(), layer.line_number(), error.what());
    }
  }
  return wrapping;
}

}  // namespace trainbench
