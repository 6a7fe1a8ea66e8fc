// Handles sign-in, and routes the URL fragment to a view.

import { showCalls } from "./calls/list.js";
import { showCall } from "./calls/page.js";
import { showCampaigns } from "./campaigns/view.js";
import { showHealth, watchHealth } from "./health/view.js";
import { showOverview } from "./overview/view.js";
import { hangUp, showPhone } from "./phone/view.js";
import { requestJson, gatewayEvents } from "./common/api.js";
import { $ } from "./common/dom.js";
import { handleSubmit } from "./common/forms.js";
import { apiKey } from "./common/api-key.js";
import { showVoices } from "./voices/view.js";

// Each view is the <section> with its name as id. A tab is a link to `#/NAME` in <nav>.
const VIEWS = {
  phone: showPhone,
  calls: showCalls,
  call: showCall,
  campaigns: showCampaigns,
  overview: showOverview,
  voices: showVoices,
  health: showHealth,
};

// Aborting a controller cancels all work that was started with its signal.
let sessionController = new AbortController();
let viewController = new AbortController();

function showView() {
  const [, tabName, id] = location.hash.match(/^#\/(\w+)(?:\/([\w:.=-]+))?(?:\?.*)?$/) ?? [];
  const tabs = [...$("nav").children].filter((link) => link.checkVisibility()).map((link) => link.hash.slice(2));
  const tab = tabs.includes(tabName) ? tabName : tabs[0];
  const view = tab === "calls" && id ? "call" : tab;
  for (const name in VIEWS) $(`#${name}`).hidden = name !== view;
  for (const link of $("nav").children) link.ariaCurrent = link.hash === `#/${tab}` ? "page" : null;
  document.title = `${$("nav [aria-current]").textContent} · Offhook`;
  leaveView();
  viewController = new AbortController();
  VIEWS[view](viewController.signal, id);
  $(`#${view} h1`).focus();
}

function leaveView() {
  viewController.abort();
  $("dialog[open]")?.close();
  for (const notice of $("#console").querySelectorAll("main .notice")) {
    if (!notice.closest("#phone")) notice.textContent = ""; // The phone's call outlasts its view.
  }
  for (const field of $("#console").querySelectorAll("[aria-invalid]")) field.ariaInvalid = null;
}

async function signIn(key) {
  apiKey.set(key);
  try {
    document.body.dataset.role = (await requestJson("GET", "key")).role;
  } catch (error) {
    return promptForKey(error.message);
  }
  $("#sign-in form").reset();
  $("#sign-in").hidden = true;
  $("#console").hidden = false;
  sessionController.abort();
  sessionController = new AbortController();
  watchHealth(sessionController.signal);
  showView();
}

function promptForKey(errorMessage = "") {
  apiKey.clear();
  sessionController.abort();
  leaveView();
  hangUp();
  $("#console").hidden = true;
  $("#sign-in").hidden = false;
  $("#sign-in .error").textContent = errorMessage;
  $("#sign-in input").focus();
  $("#sign-in input").select();
}

function handleUrlChange() {
  const key = apiKey.popFromUrl();
  if (!key && !$("#console").hidden) showView();
  else if (key || apiKey.get()) signIn(key || apiKey.get());
  else promptForKey();
}

gatewayEvents.addEventListener("unauthorized", ({ detail }) => promptForKey(detail));
gatewayEvents.addEventListener("connectivity", ({ detail }) => ($("#offline").hidden = detail));
handleSubmit($("#sign-in form"), ({ key = "" }) => signIn(key));
$("#sign-out").addEventListener("click", () => {
  apiKey.clear();
  location.reload(); // Discards all caller data from the page.
});
addEventListener("hashchange", handleUrlChange);
handleUrlChange();
