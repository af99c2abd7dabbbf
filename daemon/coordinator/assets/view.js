// Building blocks. Text enters the page only as text nodes, never as markup.

/** @typedef {Record<string, string | number>} Attributes */

/**
 * @template {Element} T
 * @param {T} element
 * @param {Attributes} attributes
 * @param {(Node | string)[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    element.setAttribute(name, String(value));
  }
  element.append(...children);
  return element;
}

/**
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {(Node | string)[]} children
 */
export function html(tag, attributes, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/**
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {(Node | string)[]} children
 */
export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * A form control.
 * @param {string} id
 */
export function control(id) {
  return /** @type {HTMLInputElement} */ (byId(id));
}

/**
 * Leaves equal content alone, so that selections and tooltips survive a refresh.
 * @param {HTMLElement} parent
 * @param {Node[]} children
 */
export function show(parent, children) {
  const old = [...parent.childNodes];
  children.forEach((child, i) => {
    if (i >= old.length) {
      parent.append(child);
    } else if (!old[i].isEqualNode(child)) {
      old[i].replaceWith(child);
    }
  });
  old.slice(children.length).forEach((child) => child.remove());
}

/**
 * @param {string} id
 * @param {string} text
 */
export function showText(id, text) {
  show(byId(id), [document.createTextNode(text)]);
}

/**
 * In the viewer's zone.
 * @param {number} time Seconds since 1970.
 * @param {boolean} withDate
 */
export function moment(time, withDate) {
  const date = new Date(1000 * time);
  return withDate ? date.toLocaleString("en-GB", {dateStyle: "medium", timeStyle: "short"}) :
    date.toLocaleTimeString("en-GB");
}

/** @param {number} value */
export function count(value) {
  return Math.round(value).toLocaleString("en");
}

/**
 * Three significant digits.
 * @param {?number} value
 */
export function figure(value) {
  if (value === null) {
    return "–";
  }
  const size = Math.abs(value);
  if (size !== 0 && (size < 1e-3 || size >= 1e7)) {
    return value.toExponential(1).replace(".0e", "e");
  }
  return size >= 1000 ? count(value) : String(Number(value.toPrecision(3)));
}
