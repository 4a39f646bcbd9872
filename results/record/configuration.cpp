#include "results/record/configuration.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "results/record/container_image.h"
#include "results/record/selector.h"

namespace trainbench {
namespace {

using Values = std::map<std::string, std::string>;  // From canonical to shown.

std::string canonical_value(const std::string& name, const Scalar& value) {
  return name == "instance_type" ? normal_instance_type(value.text()) : value.canonical();
}

std::string shown(const Values& values) {
  constexpr size_t kMostShown = 4;
  Strings texts;
  for (const auto& [canonical, text] : values) {
    if (texts.size() < kMostShown) texts.push_back(text);
  }
  if (values.size() > kMostShown)
    texts.push_back(fmt::format("{} more", values.size() - kMostShown));
  return texts.empty() ? "(none)" : join(texts, " / ");
}

void add_differences(const char* title, Fields Record::* section, const Runs& before,
                     const Runs& after, std::vector<Difference>& differences) {
  std::map<std::string, std::pair<Values, Values>> fields;
  for (const Runs* side : {&before, &after}) {
    for (const Record* record : *side) {
      for (const auto& [name, value] : record->*section) {
        Values& values = side == &before ? fields[name].first : fields[name].second;
        values[canonical_value(name, value)] = value.text();
      }
    }
  }
  for (const auto& [name, sides] : fields) {
    if (std::ranges::equal(sides.first, sides.second, {}, &Values::value_type::first,
                           &Values::value_type::first)) {
      continue;
    }
    differences.push_back({.field = fmt::format("{}.{}", title, name),
                           .before = shown(sides.first),
                           .after = shown(sides.second)});
  }
}

Values host_names(const Runs& runs) {
  Values names;
  for (const Record* record : runs) {
    for (const Host& host : record->hosts) names[host.name] = host.name;
  }
  return names;
}

Fields identity_of(const Record& record) {
  Fields fields = record.settings;
  fields.update(record.workload);
  fields.update(record.hardware);
  fields["framework"] = text_of(record.build, "framework");
  return fields;
}

// The fields in which the records do not all agree.
std::set<std::string> varying_fields(const std::vector<Fields>& identities) {
  std::set<std::string> varying;
  for (const Fields& fields : identities) {
    for (const Fields* source : {&fields, &identities.front()}) {
      for (const auto& [name, value] : *source) {
        if (lower(text_of(fields, name)) != lower(text_of(identities.front(), name))) {
          varying.insert(name);
        }
      }
    }
  }
  return varying;
}

}  // namespace

bool has_positive(const Record& run, std::string_view metric) {
  const double* value = run.metrics.find(metric);
  return value != nullptr && *value > 0;
}

std::vector<double> values_of(const Runs& runs, std::string_view metric) {
  std::vector<double> values;
  for (const Record* run : runs) {
    if (const double* value = run->metrics.find(metric)) values.push_back(*value);
  }
  return values;
}

const Record& newest_of(const Runs& runs) {
  return **std::ranges::max_element(runs.rbegin(), runs.rend(), {}, &Record::started_at);
}

Metrics metrics_in(const Runs& runs) {
  Metrics metrics;
  for (const Record* run : runs) metrics.update(run->metrics);
  return metrics;
}

std::string canonical_text(const Fields& fields) {
  Strings terms;
  for (const auto& [name, value] : fields) {
    const std::string text = canonical_value(name, value);
    if (!text.empty()) terms.push_back(name + "=" + text);
  }
  std::ranges::sort(terms);
  return join(terms, "\x1f");
}

std::string configuration_key(const Record& record) {
  return canonical_text(record.workload) + "\n" + canonical_text(record.hardware);
}

std::string series_key(const Record& record) {
  return join({configuration_key(record), canonical_text(record.settings),
               lower(text_of(record.build, "framework")), lower(record.series)},
              "\n");
}

std::string Difference::text() const { return fmt::format("{}: {} -> {}", field, before, after); }

std::vector<Difference> configuration_differences(const Runs& before, const Runs& after) {
  std::vector<Difference> differences;
  add_differences("workload", &Record::workload, before, after, differences);
  add_differences("hardware", &Record::hardware, before, after, differences);
  return differences;
}

std::vector<Difference> environment_differences(const Runs& before, const Runs& after) {
  std::vector<Difference> differences;
  add_differences("build", &Record::build, before, after, differences);
  add_differences("libraries", &Record::libraries, before, after, differences);
  add_differences("library_paths", &Record::library_paths, before, after, differences);
  add_differences("settings", &Record::settings, before, after, differences);
  add_differences("environment", &Record::environment, before, after, differences);
  const Values hosts_before = host_names(before);
  const Values hosts_after = host_names(after);
  if (hosts_before != hosts_after && !hosts_before.empty() && !hosts_after.empty()) {
    differences.push_back(
        {.field = "hosts", .before = shown(hosts_before), .after = shown(hosts_after)});
  }
  return differences;
}

std::vector<Difference> series_differences(const Record& before, const Record& after) {
  std::vector<Difference> differences = configuration_differences({&before}, {&after});
  for (Difference& difference : environment_differences({&before}, {&after})) {
    if (difference.field.starts_with("settings.") || difference.field == "build.framework") {
      differences.push_back(std::move(difference));
    }
  }
  if (lower(before.series) != lower(after.series)) {
    differences.push_back(
        {.field = "series", .before = quote(before.series), .after = quote(after.series)});
  }
  return differences;
}

Strings texts_of(const std::vector<Difference>& differences) {
  Strings texts;
  for (const Difference& difference : differences) texts.push_back(difference.text());
  return texts;
}

Strings distinct_names(const Runs& records) {
  Strings names;
  std::map<std::string, std::vector<size_t>> alike;
  for (const Record* record : records) {
    names.push_back(describe(*record));
    alike[names.back()].push_back(names.size() - 1);
  }
  for (const auto& [name, members] : alike) {
    std::vector<Fields> identities;
    for (const size_t index : members) identities.push_back(identity_of(*records[index]));
    for (const std::string& field : varying_fields(identities)) {
      for (size_t i = 0; i < members.size(); ++i) {
        const std::string value = text_of(identities[i], field);
        if (value.empty()) continue;
        names[members[i]] += ", " + (field == "name" ? value : field + "=" + value);
      }
    }
  }
  return names;
}

std::vector<NamedRuns> by_series(const Runs& runs) {
  std::map<std::string, Runs> by_key;
  for (const Record* run : runs) by_key[series_key(*run)].push_back(run);
  std::vector<NamedRuns> groups;
  Runs firsts;
  for (auto& [key, members] : by_key) {
    firsts.push_back(members.front());
    groups.push_back({.runs = std::move(members)});
  }
  const Strings names = distinct_names(firsts);
  for (size_t i = 0; i < groups.size(); ++i) groups[i].name = names[i];
  return groups;
}

std::string build_name(const Record& record) {
  Strings words{text_of(record.build, "image")};
  if (words[0].empty())
    words = {text_of(record.build, "framework"), text_of(record.build, "version")};
  words.push_back(text_of(record.build, "commit"));
  std::erase(words, "");
  return words.empty() ? "an unnamed build" : join(words, " ");
}

}  // namespace trainbench
