// The form that places an outbound call.

import { UnreachableError, requestJson } from "../common/api.js";
import { populateVoiceOptions } from "../common/catalog.js";
import { $ } from "../common/dom.js";
import { handleSubmit, showFormError } from "../common/forms.js";
import { sleep } from "../common/poll.js";
import { generateRandomId } from "../common/random.js";

const CONFIRMATION_TIMEOUT_MS = 30_000;
const CONFIRMATION_INTERVAL_MS = 1000;
const NOT_PLACED_MESSAGE =
  "The carrier has reported nothing about this call for 30 s, so it was probably not placed. Dial places a new call.";
const form = $("#dial form");
const progress = $("#dial-progress");

// A failed request may still have placed the call, so an identical request reuses its idempotency key.
const idempotencyKeys = new Map();

export async function openDialForm() {
  progress.textContent = "";
  $("#dial-result").textContent = "";
  $("#dial").showModal();
  try {
    populateVoiceOptions(form, await requestJson("GET", "voices"));
  } catch (error) {
    showFormError(form, error);
  }
}

/** While the carrier has not confirmed the call, repeats the request, which dials only once per idempotency key. */
async function placeCall(body, cancelSignal) {
  const serializedBody = JSON.stringify(body);
  if (!idempotencyKeys.has(serializedBody)) idempotencyKeys.set(serializedBody, generateRandomId());
  const headers = { "Idempotency-Key": idempotencyKeys.get(serializedBody) };
  let deadline;
  do {
    try {
      const call = await requestJson("POST", "calls", { body, headers });
      idempotencyKeys.delete(serializedBody);
      return call;
    } catch (error) {
      if (error.status !== 504) throw error;
    }
    deadline ??= Date.now() + CONFIRMATION_TIMEOUT_MS;
    if (!cancelSignal.aborted) progress.textContent = "Waiting for the carrier to confirm the call…";
    await sleep(CONFIRMATION_INTERVAL_MS);
  } while (Date.now() < deadline);
  idempotencyKeys.delete(serializedBody);
  throw new Error(NOT_PLACED_MESSAGE);
}

/** A request cannot be recalled, so a call that was canceled in flight is hung up once its id is known. */
async function hangUpCanceledCall(call) {
  try {
    await requestJson("DELETE", `calls/${call.id}`);
    $("#dial-result").textContent = `The call to ${call.to} was canceled. It may have rung briefly.`;
  } catch (error) {
    $("#dial-result").textContent = `The call to ${call.to} could not be canceled. ${error.message}`;
  }
}

handleSubmit(form, async (body, cancelSignal) => {
  try {
    const call = await placeCall(body, cancelSignal);
    if (cancelSignal.aborted) await hangUpCanceledCall(call);
    else location.hash = `#/calls/${call.id}`;
  } catch (error) {
    if (cancelSignal.aborted && error instanceof UnreachableError) {
      $("#dial-result").textContent = `The call to ${body.to} may have been placed. If so, hang it up under Live.`;
    }
    throw error;
  } finally {
    if (!cancelSignal.aborted) progress.textContent = "";
  }
});
