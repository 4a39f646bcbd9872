// Picks the two sides of a comparison out of stored records, by their fields.
#pragma once

#include "results/record/selector.h"
#include "results/record/store.h"

namespace trainbench {

// Keeps the records that `own` picks. The fields that `own` and `other` name may then differ
// between the sides, as settings do. An unsound record that lacks such a field stays, since it may
// be this side's.
RecordSet pick_side(RecordSet set, const Selector& own, const Selector& other);

}  // namespace trainbench
