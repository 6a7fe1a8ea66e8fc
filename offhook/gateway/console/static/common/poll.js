// Polling and cancellation helpers.

import { UnreachableError } from "./api.js";

const TIMEOUT_MS = 8000;

/** Resolves after `ms`, or when the optional `signal` is aborted. */
export function sleep(ms, signal) {
  return new Promise((resolve) => {
    const finish = () => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", finish);
      resolve();
    };
    const timer = setTimeout(finish, signal?.aborted ? 0 : ms);
    signal?.addEventListener("abort", finish);
  });
}

/**
 * Calls `refresh` with request options until `signal` is aborted or `refresh` returns false. Errors are shown in
 * `errorElement`, except for connection errors, which have their own banner.
 */
export async function poll(refresh, { intervalMs, signal, errorElement = {} }) {
  while (!signal.aborted) {
    try {
      const shouldContinue = await refresh({ signal, timeoutMs: TIMEOUT_MS });
      errorElement.textContent = "";
      if (shouldContinue === false) return;
    } catch (error) {
      const isNewError =
        !signal.aborted && !(error instanceof UnreachableError) && errorElement.textContent !== error.message;
      if (isNewError) errorElement.textContent = error.message;
    }
    await sleep(intervalMs, signal);
  }
}

/** Returns a function that aborts its previous signal and returns a new one. */
export function createSignalRotator() {
  let latest;
  return (...parents) => {
    latest?.abort();
    latest = new AbortController();
    return AbortSignal.any([latest.signal, ...parents]);
  };
}
