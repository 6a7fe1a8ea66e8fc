// Parses one node's metrics from the Prometheus text format.

const SAMPLE = /^(\w+)(?:\{(.*)\})? (\S+)$/gm;
const LABEL = /(\w+)="([^"]*)"/g;

export const isRefusal = (endReason) => /^gateway_(full|not_ready)$/.test(endReason);
export const isFailure = (endReason) => /_failed$|^(abandoned|engine_interrupted|gateway_stopped)$/.test(endReason);

/** `firstAudio` has each source's buckets, as pairs of an upper bound in milliseconds and the count up to it. */
export function parseScrape(text) {
  const values = {};
  let failedCalls = 0;
  let refusedCalls = 0;
  const firstAudio = { call: [], api: [] };
  for (const [, name, labels = "", value] of text.matchAll(SAMPLE)) {
    values[name] = Number(value);
    const { source, le, reason } = Object.fromEntries([...labels.matchAll(LABEL)].map((match) => match.slice(1)));
    if (name === "offhook_calls_ended_total") {
      if (isFailure(reason)) failedCalls += Number(value);
      if (isRefusal(reason)) refusedCalls += Number(value);
    }
    if (name !== "offhook_first_audio_seconds_bucket") continue;
    firstAudio[source]?.push([le === "+Inf" ? Infinity : 1000 * le, Number(value)]);
  }
  return {
    node: values.process_start_time_seconds,
    gauges: {
      calls: values.offhook_calls,
      maxCalls: values.offhook_max_calls,
      queue: values.offhook_queue_depth,
      unready: 1 - values.offhook_ready,
      draining: values.offhook_draining,
      unwritable: 1 - values.offhook_store_writable,
    },
    counters: {
      underruns: values.offhook_underruns_total,
      refusedSpeech: values.offhook_refusals_total,
      failedCalls,
      refusedCalls,
    },
    firstAudio,
  };
}
