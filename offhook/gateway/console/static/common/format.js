// Formats values for display.

const DAY = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });
const TIME = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });

export const formatDuration = (ms) =>
  ms < 999.5 ? `${Math.round(ms)} ms` : `${(ms / 1000).toFixed(ms < 10_000 ? 2 : 1)} s`;

export function formatClock(ms) {
  const seconds = Math.max(0, Math.floor(ms / 1000));
  return `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`;
}

export function formatTimestamp(timestamp) {
  const date = new Date(timestamp);
  const isToday = date.toDateString() === new Date().toDateString();
  return `${isToday ? "Today" : DAY.format(date)}, ${TIME.format(date)}`;
}

/** Formats a name such as `caller_hung_up` as "Caller hung up". */
export const formatEnumName = (name) => name.replace(/[_-]/g, " ").replace(/^./, (letter) => letter.toUpperCase());

export const formatCount = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
