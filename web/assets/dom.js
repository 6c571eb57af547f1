// Building the page from nodes, never from markup, so that any string stays text.

/**
 * @param {string} tag
 * @param {string} className
 * @param {(Node | string | false | undefined)[]} children False and undefined are left out.
 */
export function el(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter((child) => child !== false && child !== undefined));
  return node;
}

/**
 * @param {Node | string} label
 * @param {() => void} onClick
 */
export function button(label, onClick) {
  const node = el('button', '', label);
  node.setAttribute('type', 'button');
  node.addEventListener('click', onClick);
  return node;
}

/**
 * Adds a tooltip.
 * @param {HTMLElement} node
 * @param {string} title
 */
export function titled(node, title) {
  node.title = title;
  return node;
}

/**
 * An address as a coloured dot and a name.
 * @param {string} address
 * @param {import('./format.js').Book} book
 */
export function addressTag(address, book) {
  const node = titled(el('span', book.hasName(address) ? 'name' : 'name hex', book.name(address)), address);
  node.style.setProperty('--hue', String(book.hue(address)));
  return node;
}

/** @param {string} id */
export function byId(id) {
  const node = document.getElementById(id);
  if (!node) throw new Error(`the page has no #${id}`);
  return node;
}

/**
 * Leaves unchanged text alone, so that a selection survives and a screen reader stays quiet.
 * @param {string} id
 * @param {string} text
 */
export function setText(id, text) {
  const node = byId(id);
  if (node.textContent !== text) node.textContent = text;
  return node;
}
