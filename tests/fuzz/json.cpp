// Fuzzes the JSON reader and its records: what is read can be written and read again.
#include <nlohmann/json.hpp>

#include "results/record/record_json.h"
#include "tests/fuzz/target.h"

void trainbench::fuzz(std::string_view input) {
  const JsonFile file("input", input);
  try {
    for (const Json& value : file.values()) {
      const std::string text = json_text(value, -1);
      require(json_text(JsonFile("written", text).root(), -1) == text);
    }
  } catch (const InputError&) {
    std::abort();
  }
  for (const Record& record : records_in(file)) {
    try {
      const JsonFile stored("stored", to_json_text(record));
      require(soundness(record_from_json(stored, stored.root())) == soundness(record));
    } catch (const InputError&) {
      std::abort();
    }
  }
}
