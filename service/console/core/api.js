// HTTP client for the service's API.

import { promptForToken, getToken } from "./token.js";

const READ_TIMEOUT_MS = 15_000;

/** A failed request. `status` is the HTTP status code, or 0 after a network error or timeout. */
export class ApiError extends Error {
  constructor(status, detail) {
    super(status === 403 ? `Not allowed. ${detail}` : detail);
    this.status = status;
  }
}

/** A template tag that percent-encodes every value: encodePath`sensors/${id}`. */
export function encodePath(strings, ...values) {
  return String.raw({ raw: strings }, ...values.map(encodeURIComponent));
}

export async function getJson(url, abortSignal) {
  return sendRequest("GET", url, undefined, abortSignal, READ_TIMEOUT_MS);
}

/** `body` is FormData, a Blob or a JSON value. Returns JSON or a Blob. Retries a 401 with a new token. */
export async function sendRequest(method, url, body, abortSignal, timeoutMs) {
  const isJson = body !== undefined && !(body instanceof FormData || body instanceof Blob);
  for (;;) {
    const requestToken = getToken();
    const headers = {
      ...(requestToken && { Authorization: `Bearer ${requestToken}` }),
      ...(isJson && { "Content-Type": "application/json" }),
    };
    const request = { method, headers, body: isJson ? JSON.stringify(body) : body, cache: "no-store" };
    const abortSignals = [abortSignal, timeoutMs && AbortSignal.timeout(timeoutMs)].filter(Boolean);
    let response, content;
    try {
      response = await fetch(url, { ...request, signal: AbortSignal.any(abortSignals) });
      content = await (response.headers.get("Content-Type") === "application/json"
        ? response.json()
        : response.blob());
    } catch {
      abortSignal?.throwIfAborted();
      throw new ApiError(0, "The service is unreachable.");
    }
    if (response.ok) return content;
    if (response.status !== 401) {
      throw new ApiError(
        response.status,
        content.detail ?? `The service returned status ${response.status}.`,
      );
    }
    if (getToken() === requestToken) await promptForToken();
  }
}

export async function downloadFile(url, filename) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(await sendRequest("GET", url));
  link.download = filename;
  link.click();
  URL.revokeObjectURL(link.href);
}
