#include "matching/score_pairs.h"

#include <algorithm>
#include <stdexcept>

#include "matching/nearest.h"
#include "matching/support.h"

namespace wildmatch {
namespace {

// 64 ordinary pairs: a fraction of a second on any kernel, so an interrupt is soon noticed.
constexpr int64_t kProductsPerTask = int64_t{64} * 512 * 512 * 128;
constexpr int64_t kNeighboursPerThread = int64_t{1} << 21;

// One query's nearest neighbours in each of its candidates.
struct Neighbours {
  int64_t query;
  int count;
  std::vector<int16_t> similarities, partners;  // width x count

  int16_t* similarity(int64_t position) { return similarities.data() + position * count; }
  int16_t* partner(int64_t position) { return partners.data() + position * count; }
};

struct Task {
  size_t slot;
  int64_t begin, end;
};

const Photo* candidate_at(const Pairs& pairs, int64_t query, int64_t position) {
  const int64_t index = pairs.candidates[query * pairs.width + position];
  return index < 0 ? nullptr : &pairs.gallery[index];
}

void validate(const Pairs& pairs) {
  const int64_t* end = pairs.candidates + pairs.queries.size() * pairs.width;
  const auto gallery_size = static_cast<int64_t>(pairs.gallery.size());
  if (std::any_of(pairs.candidates, end, [&](int64_t index) { return index >= gallery_size; })) {
    throw std::out_of_range("a candidate is not in the gallery");
  }
}

// Splits a query's candidates by the work they take, so that one query can use every thread.
void add_tasks(const Pairs& pairs, int64_t query, size_t slot, std::vector<Task>& tasks) {
  const int64_t per_keypoint = int64_t{pairs.queries[query].count} * pairs.dimensions;
  int64_t begin = 0, products = 0;
  for (int64_t position = 0; position < pairs.width; ++position) {
    if (const Photo* photo = candidate_at(pairs, query, position)) {
      products += per_keypoint * photo->count;
    }
    if (products >= kProductsPerTask || position + 1 == pairs.width) {
      tasks.push_back({slot, begin, position + 1});
      begin = position + 1;
      products = 0;
    }
  }
}

// Finds the neighbours of a few queries at a time, and hands each query's to `use`.
void for_each_query(const Pairs& pairs, const NearestKernel& kernel, const Workers& workers,
                    const std::function<void(Neighbours&)>& use) {
  validate(pairs);
  const auto query_count = static_cast<int64_t>(pairs.queries.size());
  const int64_t batch_limit = kNeighboursPerThread * std::clamp(workers.threads, 1, 64);
  std::vector<Neighbours> batch;
  for (int64_t query = 0; query < query_count;) {
    std::vector<Task> tasks;
    size_t slots = 0;
    for (int64_t held = 0; query < query_count && held < batch_limit; ++query, ++slots) {
      if (slots == batch.size()) batch.emplace_back();
      Neighbours& neighbours = batch[slots];
      neighbours.query = query;
      neighbours.count = pairs.queries[query].count;
      neighbours.similarities.resize(pairs.width * neighbours.count);
      neighbours.partners.resize(pairs.width * neighbours.count);
      held += pairs.width * neighbours.count;
      add_tasks(pairs, query, slots, tasks);
    }
    parallel_for(tasks.size(), workers, [&](int64_t index) {
      const Task& task = tasks[index];
      Neighbours& neighbours = batch[task.slot];
      NearestFinder finder(kernel, pairs.queries[neighbours.query], pairs.dimensions);
      for (int64_t position = task.begin; position < task.end; ++position) {
        if (const Photo* photo = candidate_at(pairs, neighbours.query, position)) {
          finder.find(*photo, neighbours.similarity(position), neighbours.partner(position));
        }
      }
    });
    parallel_for(slots, workers, [&](int64_t slot) { use(batch[slot]); });
  }
}

// Calls visit(position, matches) for each of the query's first `width` candidates.
template <typename Visit>
void visit_matches(const Pairs& pairs, Neighbours& neighbours, int64_t width, const Visit& visit) {
  const int64_t query = neighbours.query;
  std::vector<Candidate> candidates;
  for (int64_t position = 0; position < width; ++position) {
    const int64_t index = pairs.candidates[query * pairs.width + position];
    if (index >= 0) candidates.push_back({pairs.groups[index], neighbours.similarity(position)});
  }
  const std::vector<int16_t> baseline = baselines(std::move(candidates), neighbours.count);
  for (int64_t position = 0; position < width; ++position) {
    if (const Photo* photo = candidate_at(pairs, query, position)) {
      visit(position,
            supported_matches(pairs.queries[query], *photo, neighbours.similarity(position),
                              neighbours.partner(position), baseline.data()));
    }
  }
}

void count_mutual(const Pairs& pairs, Neighbours& neighbours, int64_t width, float* scores) {
  for (int64_t position = 0; position < width; ++position) {
    if (!candidate_at(pairs, neighbours.query, position)) continue;
    const int16_t* partner = neighbours.partner(position);
    scores[position] = static_cast<float>(
        neighbours.count - std::count(partner, partner + neighbours.count, kNoPartner));
  }
}

void sum_support(const Pairs& pairs, Neighbours& neighbours, int64_t width, float* scores) {
  visit_matches(pairs, neighbours, width, [&](int64_t position, const std::vector<Match>& matches) {
    double total = 0;
    for (const Match& match : matches) total += match.weight * match.support;
    scores[position] = static_cast<float>(total);
  });
}

}  // namespace

void score_pairs(const Pairs& pairs, Method method, const std::vector<Budget>& budgets,
                 const NearestKernel& kernel, const Workers& workers) {
  for (const Budget& budget : budgets) {
    if (budget.width > pairs.width) throw std::invalid_argument("a budget exceeds the candidates");
  }
  const auto score = method == Method::kMutual ? count_mutual : sum_support;
  for_each_query(pairs, kernel, workers, [&](Neighbours& neighbours) {
    for (const Budget& budget : budgets) {
      score(pairs, neighbours, budget.width, budget.scores + neighbours.query * budget.width);
    }
  });
}

std::vector<Correspondence> find_correspondences(const Pairs& pairs, const NearestKernel& kernel,
                                                 const Workers& workers) {
  std::vector<std::vector<Correspondence>> of_query(pairs.queries.size());
  for_each_query(pairs, kernel, workers, [&](Neighbours& neighbours) {
    const auto keep = [&](int64_t position, const std::vector<Match>& matches) {
      for (const Match& match : matches) {
        const auto score = static_cast<float>(match.weight * match.support);
        if (score <= 0) continue;
        of_query[neighbours.query].push_back({neighbours.query * pairs.width + position,
                                              match.query_keypoint, match.gallery_keypoint, score});
      }
    };
    visit_matches(pairs, neighbours, pairs.width, keep);
  });
  std::vector<Correspondence> all;
  for (const auto& found : of_query) all.insert(all.end(), found.begin(), found.end());
  return all;
}

}  // namespace wildmatch
