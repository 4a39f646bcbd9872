#include "results/logs/unwrap/prefixes.h"

#include <re2/re2.h>

#include <algorithm>
#include <utility>

namespace trainbench {
namespace {

constexpr size_t kMaxHeldWriteBytes = size_t{4} << 20;

// Of Open MPI 4 and 5, SageMaker's mpirun and horovodrun. The group is the same for each write.
const std::string& mpirun_tag() {
  static const std::string time = R"([A-Z][a-z]{2} [A-Z][a-z]{2} [ \d]\d [\d:]{8} \d{4})";
  static const std::string rank = R"(\[[^\[\]\s]+\](?:\[[^\[\]\s]+:\d+\])?)";
  static const std::string tag = "(?:(?:" + time + R"(|\[)" + time + R"(\])(?:)" + rank + ")?|" +
                                 rank + ")<std(?:out|err|diag)>:";
  return tag;
}

// The last mpirun tag in `prefix`, without its time; empty if there is none.
std::string_view writer_in(std::string_view prefix) {
  const size_t end = prefix.rfind(">:");
  if (end == std::string_view::npos) return {};
  size_t start = prefix.rfind('<', end);
  if (start == std::string_view::npos) return {};
  if (const size_t rank = prefix.rfind('[', start); rank != std::string_view::npos &&
                                                    prefix[start - 1] == ']' &&
                                                    prefix.find(' ', rank) > start) {
    start = rank;
  }
  return prefix.substr(start, end - start);
}

}  // namespace

size_t prefix_length(std::string_view text) {
  static const std::string others =
      // srun, torchrun, kubectl, Docker Compose and Ray.
      R"((?:P\d+ )? *\d{1,5}: |\[(?:rank|default)\d+\]:|\[pod/[^\]\s]+\] |[\w.-]+[-_]\d+ +\| )"
      R"(|\(\w+ pid=\d+(?:, ip=[\d.]+)?\) )"
      // `aws logs tail`, with the name of a stream.
      R"(|\d{4}-\d\d-\d\dT[\d:]{8}\.\d{3}000\+00:00 [A-Za-z][\w.-]*/[\w./-]*\d[\w./-]* )"
      // A timestamp, syslog's header, Python's default logger, and a colour.
      R"(|\[?\d{4}-\d\d-\d\d[T ][\d:]{8}(?:[.,]\d+)?(?:Z| UTC| ?[+-]\d\d:?\d\d)?\]?:?[ \t])"
      R"(|\w{3} [ \d]\d [\d:]{8} \S+ [^\s:\[]+\[\d+\]: |\w{3} [ \d]\d [\d:]{8} )"
      R"(|(?:DEBUG|INFO|WARNING|ERROR):[\w.]+:|\x1b\[[\d;]*m)";
  static const RE2 pattern("(?:" + mpirun_tag() + "(?: (?:" + others + "))?|" + others + ")+",
                           RE2::Latin1);
  re2::StringPiece rest(text.begin(), text.size());
  RE2::Consume(&rest, pattern);
  return text.size() - rest.size();
}

void TaggedWrites::take(std::string_view text, bool goes_on, const Consume& consume) {
  static const RE2 tag(mpirun_tag(), RE2::Latin1);
  size_t prefix = 0;
  while (true) {
    prefix = prefix_length(text);
    if (const std::string_view writer = writer_in(text.substr(0, prefix)); !writer.empty()) {
      writer_ = writer;
      // In the middle of a line, what looks like a prefix is the job's own text.
      if (unfinished_.contains(writer_)) prefix = writer.end() + 2 - text.begin();
    }
    if (text.substr(0, prefix).ends_with(">:") && prefix < text.size()) {
      tags_end_in_space_ = tags_end_in_space_ && text[prefix] == ' ';
      if (tags_end_in_space_) ++prefix;
    }
    re2::StringPiece next;
    if (writer_.empty() || text.find("<std", prefix) == std::string_view::npos ||
        !tag.Match({text.begin(), text.size()}, prefix, text.size(), RE2::UNANCHORED, &next, 1)) {
      break;
    }
    const size_t length = next.data() - text.begin();
    hold(text.substr(0, length), prefix, consume);
    text.remove_prefix(length);
  }
  end_line(text, prefix, consume);
  if (!goes_on) writer_.clear();
}

void TaggedWrites::hold(std::string_view text, size_t prefix, const Consume& consume) {
  if (text.size() == prefix) return;
  if (unfinished_bytes_ > kMaxHeldWriteBytes) finish(consume);
  const auto [held, is_new] = unfinished_.try_emplace(writer_);
  if (is_new) held->second.prefix = prefix;
  const std::string_view more = text.substr(is_new ? 0 : prefix);
  held->second.text += more;
  unfinished_bytes_ += more.size() + (is_new ? 2 * sizeof(*held) : 0);
}

void TaggedWrites::end_line(std::string_view text, size_t prefix, const Consume& consume) {
  auto held = unfinished_.extract(writer_);
  if (!held) {
    consume(text, prefix);
    return;
  }
  Unfinished& line = held.mapped();
  unfinished_bytes_ -= line.text.size() + 2 * sizeof(decltype(unfinished_)::value_type);
  line.text += text.substr(prefix);
  consume(line.text, std::max(line.prefix, prefix_length(line.text)));
}

void TaggedWrites::finish(const Consume& consume) {
  for (const auto& [writer, line] : std::exchange(unfinished_, {})) consume(line.text, line.prefix);
  unfinished_bytes_ = 0;
}

}  // namespace trainbench
