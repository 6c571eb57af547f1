// Building the page from nodes, never from markup, so that any string stays text.

import { grouped } from './format.js';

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
 * A double click counts once: by its second half, another button may have moved under the pointer.
 * @param {string} className
 * @param {Node | string} label
 * @param {() => void} onClick
 */
export function button(className, label, onClick) {
  const node = el('button', className, label);
  node.setAttribute('type', 'button');
  node.addEventListener('click', ({ detail }) => detail < 2 && onClick());
  return node;
}

/**
 * Gives a node these children. Those that stay are not moved, so they keep their focus and their selection.
 * @param {Element} parent
 * @param {Element[]} children
 */
export function setChildren(parent, children) {
  const wanted = new Set(children);
  for (const node of [...parent.children]) if (!wanted.has(node)) node.remove();
  let next = parent.firstElementChild;
  for (const node of children) {
    if (node === next) next = node.nextElementSibling;
    else parent.insertBefore(node, next);
  }
}

/** @type {WeakMap<Element, string>} */
const drawnFrom = new WeakMap();

/**
 * Draws a node's children again only if what they show has changed.
 * @param {Element} node
 * @param {unknown} state Anything that JSON can hold.
 * @param {() => (Node | string)[]} draw
 */
export function redraw(node, state, draw) {
  const key = JSON.stringify(state);
  if (drawnFrom.get(node) === key) return;
  drawnFrom.set(node, key);
  const focusable = () => [.../** @type {NodeListOf<HTMLElement>} */ (node.querySelectorAll('button, summary, [tabindex]'))];
  const focused = focusable().findIndex((child) => child === document.activeElement);
  node.replaceChildren(...draw());
  if (focused >= 0) (focusable()[focused] ?? focusable().at(-1))?.focus({ preventScroll: true });
}

/** A list that may be long. It shows its first items, and a button for more. */
export class ShortList {
  #limit;

  /**
   * @param {HTMLElement} node
   * @param {number} limit
   */
  constructor(node, limit) {
    this.node = node;
    this.#limit = limit;
  }

  /**
   * @template T
   * @param {unknown} state As for `redraw`.
   * @param {() => T[]} list
   * @param {(item: T) => Node} drawItem
   */
  draw(state, list, drawItem) {
    redraw(this.node, [state, this.#limit], () => {
      const items = list();
      const nodes = items.slice(0, this.#limit).map(drawItem);
      if (items.length === nodes.length) return nodes;
      return [...nodes, button('more', `${grouped(items.length - nodes.length)} more`, () => {
        this.#limit += 100;
        this.draw(state, list, drawItem);
      })];
    });
  }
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
