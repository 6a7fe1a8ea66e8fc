// Recent metrics. Behind a load balancer, successive scrapes may come from different nodes, so a counter is compared
// only with the same node's previous value.

export const WINDOW_MS = 300_000;
export const STEP_MS = 5000;
const NODE_TTL_MS = 30_000; // A node that has not been scraped for this long is excluded from the gauges.

const sumField = (items, name) => items.reduce((sum, item) => sum + item[name], 0);

const mapValues = (object, getValue) => Object.fromEntries(Object.keys(object).map((name) => [name, getValue(name)]));

export class History {
  #latest = new Map(); // Each node's last scrape.
  #samples = [];
  #failedAt = -Infinity;

  addScrape(scrape, at) {
    for (const [node, last] of this.#latest) if (last.at < at - WINDOW_MS) this.#latest.delete(node);
    const previous = this.#latest.get(scrape.node) ?? scrape;
    this.#latest.set(scrape.node, { ...scrape, at });
    const since = Math.max(at - NODE_TTL_MS, this.#failedAt);
    const nodes = [...this.#latest.values()].filter((node) => node.at >= since);
    // A counter decreases when a node restarts on a system that reports no start time.
    const computeIncrease = (now, then) => Math.max(0, now - then);
    const computeBucketIncreases = (source) =>
      scrape.firstAudio[source].map(([bound, count], index) => [
        bound,
        computeIncrease(count, previous.firstAudio[source][index][1]),
      ]);
    this.#samples = this.#samples.filter((sample) => sample.at > at - WINDOW_MS);
    this.#samples.push({
      at,
      nodes: nodes.length,
      ...mapValues(scrape.gauges, (name) =>
        sumField(
          nodes.map((node) => node.gauges),
          name,
        ),
      ),
      ...mapValues(scrape.counters, (name) => computeIncrease(scrape.counters[name], previous.counters[name])),
      sinceStart: mapValues(scrape.counters, (name) =>
        sumField(
          nodes.map((node) => node.counters),
          name,
        ),
      ),
      firstAudio: { call: computeBucketIncreases("call"), api: computeBucketIncreases("api") },
    });
  }

  /** Records a failed scrape. Any node may be down, so each is excluded until it responds again. */
  addFailure(at) {
    this.#failedAt = at;
  }

  /** The last sample, unless a failure has followed it. */
  get current() {
    return this.#samples.findLast((sample) => sample.at >= this.#failedAt);
  }

  /** Returns the samples of each interval in the window, oldest first. */
  groupByInterval(now) {
    const intervals = Array.from({ length: WINDOW_MS / STEP_MS }, () => []);
    const first = Math.floor(now / STEP_MS) - intervals.length + 1;
    for (const sample of this.#samples) intervals[Math.floor(sample.at / STEP_MS) - first]?.push(sample);
    return intervals;
  }
}

// These functions aggregate samples, and return null if there is no data.

export const computeTotal = (samples, name) => (samples.length ? sumField(samples, name) : null);
export const computePeak = (samples, name) =>
  samples.length ? Math.max(...samples.map((sample) => sample[name])) : null;

/** Interpolates within a bucket, as Prometheus does. */
export function computeFirstAudioPercentile(samples, source, percent) {
  const counts = new Map();
  for (const [bound, count] of samples.flatMap((sample) => sample.firstAudio[source])) {
    counts.set(bound, (counts.get(bound) ?? 0) + count);
  }
  const rank = (counts.get(Infinity) * percent) / 100;
  if (!rank) return null;
  let lowerBound = 0;
  let lowerCount = 0;
  for (const [bound, count] of counts) {
    if (count >= rank)
      return bound === Infinity
        ? lowerBound
        : lowerBound + ((bound - lowerBound) * (rank - lowerCount)) / (count - lowerCount);
    lowerBound = bound;
    lowerCount = count;
  }
}
