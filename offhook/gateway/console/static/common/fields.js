// Reads a form's fields, and rewrites the API's validation errors in terms of their labels.

const SCHEMA_ERRORS = [
  [/^Expected `\w+` of length <= (\d+)/, "may have at most $1 characters."],
  [/^Expected `\w+` of length >= \d+/, "is empty."],
  [/^Expected `\w+` <= ([\d.]+\d|\d)/, "must be at most $1."],
  [/^Expected `\w+` >= ([\d.]+\d|\d)/, "must be at least $1."],
  [/^Expected (.+)/, "must be $1"],
];

/** Returns the trimmed, non-empty fields. Throws if a required field has only whitespace, which browsers accept. */
export function readFields(form) {
  const fields = {};
  for (const [name, rawValue] of new FormData(form)) {
    const field = form.elements.namedItem(name);
    const value = field.dataset?.phoneNumber === "" ? normalizePhoneNumber(rawValue) : (rawValue.trim?.() ?? rawValue);
    if (value) fields[name] = value;
    else if (field.required) throw Object.assign(new Error(`${name} is empty.`), { param: name });
  }
  return fields;
}

/** Replaces the API's name for `field` in `message` with the field's label. */
export function describeFieldError(field, message) {
  const label = `“${field.ariaLabel ?? field.labels[0].firstChild.textContent.split(",")[0].trim()}”`;
  if (message.startsWith(`${field.name} `)) return label + message.slice(field.name.length);
  if (!message.startsWith(`${field.name}: `)) return message;
  const cause = message.slice(field.name.length + 2);
  const [pattern, template] = SCHEMA_ERRORS.find(([candidate]) => candidate.test(cause)) ?? [];
  return pattern ? `${label} ${cause.match(pattern)[0].replace(pattern, template)}` : `${label}: ${cause}`;
}

/** Documents and address books use typographic hyphens, full-width digits and invisible direction marks. */
function normalizePhoneNumber(text) {
  return text
    .normalize("NFKC")
    .replace(/\p{Cf}/gu, "")
    .replace(/[\p{Pd}−]/gu, "-")
    .trim()
    .replace(/^tel:/i, "");
}
