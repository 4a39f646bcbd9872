// Allreduce between every two hosts, to find a slow link.
#pragma once

#include "base/text/text.h"
#include "harness/allreduce.h"

namespace trainbench {

// Who meets `player` in each round of a tournament in which all meet once: one round fewer than
// there are players, or as many if their number is odd. Its own number means a rest.
std::vector<int> opponents(int player, int players);

struct LinkSpeed {
  int one = 0;  // The two ends, of which this is the lower.
  int other = 0;
  double gb_per_sec = 0;
};

// The speed of a healthy link: three quarters of the links are no faster.
double usual_speed(const std::vector<LinkSpeed>& links);
// A warning for each slow link, or one for an end whose links are all slow.
std::vector<Problem> link_problems(const std::vector<LinkSpeed>& links, const Strings& ends);

// `trainbench allreduce --pairwise` on one rank. `on_link` is called on rank 0.
void measure_pairs(Session& session, const SweepOptions& options,
                   const std::function<void(const std::string& ends, const LinkSpeed&)>& on_link);

}  // namespace trainbench
