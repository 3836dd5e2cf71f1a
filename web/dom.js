// Building elements, and bringing the ones on screen up to date in place. No text is ever parsed as
// HTML.

/** @typedef {Node | string | false | null | undefined} Part */
/** @typedef {Part | Part[]} Child */
/** @typedef {Record<string, string | number | false | null | undefined>} Attributes */

/**
 * An element that draws itself from a model. patch() hands it the new one and leaves it at that.
 * @template Model
 */
export class Widget extends HTMLElement {
  /** @type {Model | null} */
  model = null;

  connectedCallback() {
    if (this.model) this.draw(this.model);
  }

  /** @param {Model} _model */
  draw(_model) {}

  /** @param {Model} model */
  set(model) {
    this.model = model;
    if (this.isConnected) this.draw(model);
    return this;
  }
}

/**
 * @param {string} selector a tag and its classes, as in "td.number"
 * @param {Attributes} attributes `share`, from 0 to 1, becomes the CSS property --share
 * @param {Child[]} children
 */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);

  if (classes.length) element.className = classes.join(" ");
  for (const [name, value] of Object.entries(attributes)) {
    if (value === false || value == null) continue;
    if (name === "share") element.style.setProperty("--share", Number(value).toFixed(3));
    else element.setAttribute(name, String(value));
  }
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

/** @param {Node} node */
function identity(node) {
  return `${node.nodeName} ${node instanceof HTMLElement ? node.dataset.key ?? "" : ""}`;
}

/** @param {Node} old @param {Node} fresh */
function update(old, fresh) {
  if (old instanceof Widget && fresh instanceof Widget) {
    old.set(fresh.model);
  } else if (old instanceof HTMLElement && fresh instanceof HTMLElement) {
    const newValue = old.getAttribute("value") !== fresh.getAttribute("value");

    // Whether a <details> is open is the reader's business.
    for (const name of old.getAttributeNames())
      if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
    for (const name of fresh.getAttributeNames()) {
      const value = fresh.getAttribute(name) ?? "";

      if (old.getAttribute(name) === value) continue;
      // The content security policy forbids setting `style` as an attribute.
      if (name === "style") old.style.cssText = value;
      else old.setAttribute(name, value);
    }
    // What the reader is typing stays, until the link changes.
    if (old instanceof HTMLInputElement && old.value !== old.defaultValue &&
        (newValue || old !== document.activeElement))
      old.value = old.defaultValue;
    if (old.firstChild || fresh.firstChild) reconcile(old, [...fresh.childNodes]);
    if (old instanceof HTMLOptionElement && old.selected !== old.defaultSelected)
      old.selected = old.defaultSelected;
  } else if (old.nodeValue !== fresh.nodeValue) {
    old.nodeValue = fresh.nodeValue;
  }
}

/** @param {Element} parent @param {Node[]} wanted */
function reconcile(parent, wanted) {
  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();

  for (const old of parent.childNodes) {
    const alike = spare.get(identity(old));

    if (alike) alike.push(old);
    else spare.set(identity(old), [old]);
  }
  const nodes = wanted.map((fresh) => {
    const old = spare.get(identity(fresh))?.shift();

    if (old) update(old, fresh);
    return old ?? fresh;
  });
  for (const unused of [...spare.values()].flat()) unused.remove();

  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * Gives `parent` these children. Elements with the same tag and data-key are kept, and with them
 * the focus, the selected text and the scroll positions.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function patch(parent, ...children) {
  const focused = document.activeElement;

  reconcile(parent, [...h("div", {}, ...children).childNodes]);
  // An element that is moved loses the focus.
  if (focused instanceof HTMLElement && focused.isConnected && focused !== document.activeElement)
    focused.focus({ preventScroll: true });
}
