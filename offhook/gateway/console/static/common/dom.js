// Builds and updates elements. Strings only ever become text nodes or attribute values.

export const $ = (selector, root = document) => root.querySelector(selector);

export const html = (tag, ...rest) => populateElement(document.createElement(tag), ...rest);
export const svg = (tag, ...rest) =>
  populateElement(document.createElementNS("http://www.w3.org/2000/svg", tag), ...rest);

function populateElement(element, attributes = {}, ...children) {
  for (const [name, value] of Object.entries(attributes)) setAttribute(element, name, value);
  element.append(...toNodes(children));
  return element;
}

/**
 * Reconciles the children of `parent` with `children`, so that focus and selection survive a refresh. Children that are
 * inserted or removed are matched by `data-key`.
 */
export function updateChildren(parent, ...children) {
  const targets = toNodes(children);
  const targetKeys = new Set(targets.map(getNodeKey));
  const existingNodes = new Map([...parent.childNodes].map((node, index) => [getNodeKey(node, index), node]));
  for (const [key, node] of existingNodes) if (!targetKeys.has(key)) node.remove();
  targets.forEach((target, index) => {
    const node = existingNodes.get(getNodeKey(target, index)) ?? target;
    if (parent.childNodes[index] !== node) parent.insertBefore(node, parent.childNodes[index] ?? null);
    if (!node.isEqualNode(target)) patchNode(node, target);
  });
}

function patchNode(node, target) {
  if (node instanceof Text) return void (node.data = target.data);
  for (const name of node.getAttributeNames()) if (!target.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of target.attributes) setAttribute(node, name, value);
  updateChildren(node, ...target.childNodes);
}

function setAttribute(element, name, value) {
  // The Content-Security-Policy forbids the style attribute, but allows the CSSOM.
  if (name === "style") element.style.cssText = value;
  else element.setAttribute(name, value);
}

const getNodeKey = (node, index) => `${node.nodeName} ${node.dataset?.key ?? index}`;

/** Omits falsy values, so that a child can be written as `condition && child`. */
const toNodes = (children) =>
  children
    .flat(Infinity)
    .filter(Boolean)
    .map((child) => (child instanceof Node ? child : new Text(child)));
