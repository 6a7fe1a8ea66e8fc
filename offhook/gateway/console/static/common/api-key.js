// The API key is stored per tab, because on localhost other apps later reuse the same origin.

const STORAGE_KEY = "offhook-key";

export const apiKey = {
  get: () => sessionStorage.getItem(STORAGE_KEY),
  set: (key) => sessionStorage.setItem(STORAGE_KEY, key),
  clear: () => sessionStorage.removeItem(STORAGE_KEY),
  getBytes: () => new TextEncoder().encode(apiKey.get() ?? ""),

  /** Returns the key in `#key=...`, or null, and removes it from the address bar. */
  popFromUrl() {
    // A plus sign in a key is not a space.
    const key = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("key");
    if (key !== null) history.replaceState(null, "", "#/phone");
    return key;
  },
};
