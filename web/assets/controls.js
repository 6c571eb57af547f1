// The form that edits the filter.

import { button, byId, el, redraw, setText, ShortList } from './dom.js';
import { adding, isList, parseAddresses } from './filter.js';
import { addressValue } from './value.js';

/** @import { Filter } from './filter.js' */

const input = /** @type {HTMLInputElement} */ (byId('address'));
const finality = /** @type {HTMLSelectElement} */ (byId('finality'));
const wholeChain = /** @type {HTMLInputElement} */ (byId('all'));
const kinds = [...byId('kinds').querySelectorAll('input')];
const chips = new ShortList(byId('watched'), 4);

/** @param {string[]} problems */
export function showFormProblems(problems) {
  setText('address-error', problems.slice(0, 3).join(' ') + (problems.length > 3 ? ` There are ${problems.length - 3} more like these.` : ''));
  input.setAttribute('aria-invalid', String(problems.length > 0));
}

/**
 * @param {Filter} filter
 * @param {string[]} demoWallets
 * @param {import('./format.js').Book} book
 * @param {(changed: Partial<Filter>) => void} change
 */
export function drawForm(filter, demoWallets, book, change) {
  // The newest come first, so that one that was just added shows however many there are.
  chips.draw(filter.watched, () => filter.watched.toReversed(), (watched) => {
    const remove = button('', '×', () => change({ watched: filter.watched.filter((other) => other !== watched) }));
    remove.ariaLabel = `Stop watching ${isList(watched) ? watched : book.name(watched)}`;
    return el('span', 'chip', isList(watched) ? el('code', '', watched) : addressValue(watched, book), remove);
  });
  chips.node.classList.toggle('unused', filter.all);
  const offered = demoWallets.filter((address) => !filter.watched.includes(address));
  redraw(byId('offered'), filter.watched, () => offered.map((address) => button('', `+ ${book.name(address)}`, () => change(adding(filter, [address])))));

  wholeChain.checked = filter.all;
  wholeChain.onchange = () => change({ all: wholeChain.checked });
  for (const box of kinds) {
    box.checked = filter.kinds.includes(box.value);
    box.onchange = () => change({ kinds: kinds.filter(({ checked }) => checked).map(({ value }) => value) });
  }
  finality.value = filter.finality;
  finality.onchange = () => change({ finality: /** @type {Filter['finality']} */ (finality.value) });

  input.oninput = () => showFormProblems([]);
  byId('filter').onsubmit = (event) => {
    event.preventDefault();
    try {
      const added = parseAddresses(input.value);
      input.value = '';
      if (added.length > 0) change(adding(filter, added));
    } catch (error) {
      showFormProblems([/** @type {Error} */ (error).message]);
    }
  };
}

// On a phone, all but the addresses is folded away, so that the activity comes first.
byId('unfold').addEventListener('click', () => {
  byId('unfold').ariaExpanded = String(byId('side').classList.toggle('unfolded'));
});
