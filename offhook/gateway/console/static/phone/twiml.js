// Calls the gateway and executes its TwiML, as Twilio would.

import { sleep } from "../common/poll.js";
import { runMediaStream } from "./media-stream.js";
import { ACCOUNT_SID, postWebhook } from "./signed-requests.js";

export const BROWSER_CALLER = "client:console";
const CALLED_NUMBER = "+12025550100"; // From the range reserved for fictional use.
const MAX_DOCUMENTS = 100; // <Say> takes no time here, so a repeating menu would loop forever.

// Each handler returns the verbs that replace the rest of its document, or nothing to continue.
const VERBS = {
  async Connect(verb, call) {
    const streamElement = verb.querySelector("Stream");
    if (!streamElement) return;
    await runMediaStream(streamElement, call);
    return postAction(verb, call);
  },
  Dial(verb, call) {
    call.showNotice(`A real call would now be transferred to ${verb.textContent.trim()}. A browser cannot be.`);
    return postAction(verb, call, { DialCallStatus: "failed" });
  },
  Play(verb, call) {
    const digits = verb.getAttribute("digits");
    call.showNotice(digits ? `The gateway pressed the keys ${digits}.` : "Twilio would play a recording here.");
  },
  Say: (verb, call) => call.showNotice(`Twilio would say: “${verb.textContent.trim()}”`),
  Pause: (verb, call) => sleep(1000 * Number(verb.getAttribute("length") ?? 1), call.hangupSignal),
  Redirect: (verb, call) => postCallWebhook(verb.textContent.trim(), call),
  Hangup: () => [],
  Reject: () => [],
};

/**
 * Resolves when `call` ends. `call` has an `id`, an open `device`, a `hangupSignal` and three callbacks: `onAnswer`,
 * `onStream` (whether audio flows) and `showNotice` (for verbs that a browser cannot execute).
 */
export async function runCall(call) {
  const verbs = await postCallWebhook("/twilio/voice", call, { CallStatus: "ringing" });
  call.onAnswer();
  try {
    await executeVerbs(verbs, call);
  } finally {
    // Otherwise a call that ends outside a stream would stay live. If this request fails, the gateway times the call
    // out.
    postCallWebhook("/twilio/status", call, { CallStatus: "completed" }).catch(() => {});
  }
}

async function executeVerbs(verbs, call) {
  let documentCount = 1;
  while (verbs.length && !call.hangupSignal.aborted) {
    const verb = verbs.shift();
    const nextVerbs = Object.hasOwn(VERBS, verb.tagName) && (await VERBS[verb.tagName](verb, call));
    if (nextVerbs && ++documentCount > MAX_DOCUMENTS)
      throw new Error(`The call was redirected ${MAX_DOCUMENTS} times.`);
    verbs = nextVerbs || verbs;
  }
}

function postAction(verb, call, fields) {
  return verb.hasAttribute("action") && postCallWebhook(verb.getAttribute("action"), call, fields);
}

function postCallWebhook(url, call, fields) {
  return postWebhook(url, {
    AccountSid: ACCOUNT_SID,
    CallSid: call.id,
    CallStatus: call.hangupSignal.aborted ? "completed" : "in-progress",
    Direction: "inbound",
    From: BROWSER_CALLER,
    To: CALLED_NUMBER,
    ...fields,
  });
}
