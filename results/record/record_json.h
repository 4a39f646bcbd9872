// Converts records to and from JSON trees.
#pragma once

#include <vector>

#include "base/formats/json.h"
#include "results/record/record.h"

namespace trainbench {

inline constexpr size_t kMaxRecordFileBytes = size_t{16} << 20;

Record record_from_json(const JsonFile& file, const Json& value);
std::vector<Record> records_in(const JsonFile& file);
void to_json(JsonOut& json, const Record& record);

}  // namespace trainbench
