// Shared behavior of the forms and buttons that send requests.

import { $ } from "./dom.js";
import { describeFieldError, readFields } from "./fields.js";

/**
 * Calls `action` with the non-empty fields and a signal. An error is shown in `form`, and focuses the field that it
 * names. Closing the form's dialog aborts the signal and resets the form, and `action` must then undo its effect.
 */
export function handleSubmit(form, action) {
  let controller;
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (form.ariaBusy) return;
    const { signal } = (controller = new AbortController());
    form.ariaBusy = "true";
    clearFormError(form);
    try {
      await action(readFields(form), signal);
    } catch (error) {
      if (!signal.aborted) showFormError(form, error);
    }
    if (!signal.aborted) form.ariaBusy = null;
  });
  form.addEventListener("input", () => clearFormError(form));
  form.addEventListener("reset", () => clearFormError(form));

  const dialog = form.closest("dialog");
  $("[data-closes]", form)?.addEventListener("click", () => dialog.close());
  dialog?.addEventListener("close", () => {
    controller?.abort();
    form.ariaBusy = null;
    form.reset();
  });
}

export function showFormError(form, error) {
  const field = error.param && form.elements.namedItem(error.param);
  const isVisible = field instanceof HTMLElement;
  $(".error", form).textContent = isVisible ? describeFieldError(field, error.message) : error.message;
  if (!isVisible) return;
  field.ariaInvalid = "true";
  field.focus();
}

export function clearFormError(form) {
  $(".error", form).textContent = "";
  for (const field of form.elements) field.ariaInvalid = null;
}

/** Runs one `action` at a time for `button`. Disabling `button` would lose the focus. */
export async function runAction(button, errorElement, action) {
  if (button.ariaBusy) return;
  button.ariaBusy = "true";
  errorElement.textContent = "";
  try {
    await action();
  } catch (error) {
    errorElement.textContent = error.message;
  }
  button.ariaBusy = null;
}
