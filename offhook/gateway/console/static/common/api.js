// The gateway's HTTP client. URLs are relative, so that a proxy can serve the console under a path prefix.

import { apiKey } from "./api-key.js";

const TIMEOUT_MS = 30_000;

/** Dispatches `connectivity` after each request, and `unauthorized` when the API key is rejected. */
export const gatewayEvents = new EventTarget();

export class ApiError extends Error {
  constructor(status, { message, param, code }) {
    super(status === 401 ? "The gateway does not accept this key." : message);
    Object.assign(this, { status, param, code });
  }

  /** Repeated wrong keys get 429 rather than 401. */
  get isUnauthorized() {
    return this.status === 401 || this.code === "invalid_api_key";
  }
}

export class UnreachableError extends Error {
  message = "The gateway is not answering.";
}

/** Returns the JSON response of `path`, which is relative to /v1. */
export async function requestJson(method, path, options) {
  const response = await sendRequest(method, `v1/${path}`, options);
  return response.status === 204 ? null : response.json();
}

/** Returns a successful response once its headers arrive. `body` is a FormData, or a value to send as JSON. */
export async function sendRequest(method, url, { body, headers, signal, timeoutMs = TIMEOUT_MS } = {}) {
  const key = apiKey.get();
  headers = new Headers({ Authorization: `Bearer ${String.fromCharCode(...apiKey.getBytes())}`, ...headers });
  if (body && !(body instanceof FormData)) {
    headers.set("Content-Type", "application/json");
    body = JSON.stringify(body);
  }
  const response = await fetchWithTimeout(url, { method, headers, body, cache: "no-store" }, signal, timeoutMs);
  const error = response?.ok === false ? await parseError(response) : null;
  signal?.throwIfAborted();
  const isReachable = Boolean(response?.ok || error);
  dispatchGatewayEvent("connectivity", isReachable);
  if (!isReachable) throw new UnreachableError();
  if (!error) return response;
  if (error.isUnauthorized && key && key === apiKey.get()) dispatchGatewayEvent("unauthorized", error.message);
  throw error;
}

async function fetchWithTimeout(url, options, signal, timeoutMs) {
  const timeoutController = new AbortController();
  const timer = setTimeout(() => timeoutController.abort(), timeoutMs);
  return fetch(url, { ...options, signal: AbortSignal.any([timeoutController.signal, signal].filter(Boolean)) })
    .catch(() => null)
    .finally(() => clearTimeout(timer));
}

/** Returns null for a proxy's 5xx response, which means that the gateway is unreachable. */
async function parseError(response) {
  const { status } = response;
  const body = await response.json().catch(() => null);
  if (body?.error?.message) return new ApiError(status, body.error);
  return status >= 502 ? null : new ApiError(status, { message: `The request was refused with status ${status}.` });
}

function dispatchGatewayEvent(type, detail) {
  gatewayEvents.dispatchEvent(new CustomEvent(type, { detail }));
}
