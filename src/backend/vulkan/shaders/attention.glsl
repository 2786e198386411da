// What attention.comp and merge.comp share. Queries are numbered by row and then by head, within
// one group of heads.

const uint kBlockPositions = 128;

uint GroupQueries() { return job.rows * job.heads; }
uint PositionOfQuery(uint query) { return job.first_seen - 1 + query / job.heads * job.more_seen; }

// These three follow SparseAttention in backend/sparse_attention.h.
uint InWindow(uint position) { return min(position + 1, job.window_size); }
uint Entries(uint position) { return job.period == 0 ? 0 : (position + 1) / max(job.period, 1); }
uint DroppedRuns(uint position) {
  const uint runs = Entries(position) / job.run;
  return job.chosen_cols != 0 && runs > job.chosen_cols ? runs - job.chosen_cols : 0;
}

uint PositionsSeenBy(uint query) {
  const uint position = PositionOfQuery(query);
  if (job.sparse == 0) return position + 1;
  return InWindow(position) + Entries(position) - DroppedRuns(position) * job.run;
}

// Returns the address of a query's sums, within the `block`th array of them from `first` on.
uint64_t PartOf(uint64_t first, uint block, uint head_group, uint query) {
  const uint index = (block * job.groups + head_group) * GroupQueries() + query;
  return first + uint64_t(index) * (4 * (job.rank + 2));
}
