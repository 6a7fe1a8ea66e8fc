// Formats a campaign's number of contacts by status.

export const formatCounts = (counts) =>
  Object.entries(counts)
    .filter(([, count]) => count)
    .map(([status, count]) => `${count.toLocaleString()} ${status}`)
    .join(" · ");
