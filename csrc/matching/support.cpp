#include "matching/support.h"

#include <algorithm>

namespace wildmatch {

std::vector<int16_t> baselines(std::vector<Candidate> candidates, int keypoint_count) {
  std::sort(candidates.begin(), candidates.end(),
            [](const Candidate& a, const Candidate& b) { return a.group < b.group; });
  std::vector<std::vector<int16_t>> ranked(kBaselineRank,
                                           std::vector<int16_t>(keypoint_count, kNoSimilarity));
  std::vector<int16_t> group_best(keypoint_count);
  for (auto member = candidates.begin(); member != candidates.end();) {
    std::fill(group_best.begin(), group_best.end(), kNoSimilarity);
    for (const int64_t group = member->group; member != candidates.end() && member->group == group;
         ++member) {
      const int16_t* similarity = member->similarity;
      for (int i = 0; i < keypoint_count; ++i) {
        group_best[i] = std::max(group_best[i], similarity[i]);
      }
    }
    // An insertion sort without branches, on all keypoints at once.
    for (std::vector<int16_t>& rank : ranked) {
      for (int i = 0; i < keypoint_count; ++i) {
        const int16_t held = rank[i], offered = group_best[i];
        rank[i] = std::max(held, offered);
        group_best[i] = std::min(held, offered);
      }
    }
  }
  std::vector<int16_t> baseline = std::move(ranked.back());
  std::replace(baseline.begin(), baseline.end(), kNoSimilarity, int16_t{kFixedBaseline});
  return baseline;
}

std::vector<Match> supported_matches(const Photo& query, const Photo& gallery,
                                     const int16_t* similarity, const int16_t* partner,
                                     const int16_t* baseline) {
  std::vector<Match> matches;
  std::vector<Term> terms;
  for (int i = 0; i < query.count; ++i) {
    if (!has_weight(similarity[i], partner[i], baseline[i])) continue;
    terms.push_back(term_of(query, i, gallery, partner[i], similarity[i] - baseline[i]));
    matches.push_back({i, partner[i], terms.back().weight, 0});
  }
  for (size_t a = 0; a < matches.size(); ++a) {
    double support = 0;
    for (size_t b = 0; b < a; ++b) {
      const double agree = supports(terms[a], terms[b]);
      support += agree * matches[b].weight;
      matches[b].support += agree * matches[a].weight;
    }
    matches[a].support = support;
  }
  return matches;
}

}  // namespace wildmatch
