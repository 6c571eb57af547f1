// Draws the activity, newest first, and under it the way to what came earlier.

import { newestFirst } from './activity.js';
import { byId, el, setChildren, setText } from './dom.js';
import { grouped, plural } from './format.js';
import { StepView } from './step.js';

/** @import { Activity, Block, Step } from './activity.js' */
/** @import { Context } from './step.js' */
/** @import { Streams } from './streams.js' */

/** How many steps are drawn at first, and how many more each time that the reader asks. */
const stepsAtATime = 100;

const clock = new Intl.DateTimeFormat(undefined, { timeStyle: 'medium' });
const calendar = new Intl.DateTimeFormat(undefined, { dateStyle: 'medium' });

export class Feed {
  #limit = stepsAtATime;
  /** @type {Block[] | undefined} The blocks that there were when the reader paused. */
  #paused;
  /** @type {Map<Block, HTMLElement>} */
  #blockNodes = new Map();
  /** @type {Map<Step, StepView>} */
  #stepViews = new Map();
  #activity;
  #onChange;

  /**
   * @param {Activity} activity
   * @param {() => void} onChange
   */
  constructor(activity, onChange) {
    this.#activity = activity;
    this.#onChange = onChange;
    byId('pause').addEventListener('click', () => this.pause(!this.#paused));
  }

  /** @param {boolean} paused */
  pause(paused) {
    this.#paused = paused ? [...this.#activity.blocks] : undefined;
    setText('pause', paused ? 'Resume' : 'Pause').ariaPressed = String(paused);
    this.#onChange();
  }

  /**
   * @param {Context} context
   * @param {Streams | undefined} streams
   */
  draw(context, streams) {
    /** @type {Map<Block, HTMLElement>} */
    const blockNodes = new Map();
    /** @type {Map<Step, StepView>} */
    const stepViews = new Map();
    let undrawn = 0;
    for (const block of this.#paused ?? this.#activity.blocks) {
      const room = this.#limit - stepViews.size;
      undrawn += Math.max(0, block.steps.size - room);
      if (room === 0) continue;
      const node = this.#blockNodes.get(block) ?? blockNode(block);
      blockNodes.set(block, node);
      node.classList.toggle('abandoned', block.abandoned);
      setChildren(node.children[1], newestFirst(block).slice(0, room).map((step) => {
        const view = this.#stepViews.get(step) ?? new StepView(step, block, context);
        stepViews.set(step, view);
        view.draw(context);
        return view.node;
      }));
    }
    this.#blockNodes = blockNodes;
    this.#stepViews = stepViews;
    setChildren(byId('feed'), [...blockNodes.values()]);
    this.#drawEnd(undrawn, streams);
  }

  /**
   * @param {number} undrawn
   * @param {Streams | undefined} streams
   */
  #drawEnd(undrawn, streams) {
    const [text, action] = undrawn > 0 ? [`${grouped(undrawn)} more came before these.`, 'Show more'] : historyEnd(streams);
    setText('earlier-text', text);
    const more = setText('earlier-button', action ?? '');
    more.hidden = !action;
    more.onclick = () => {
      this.#limit = this.#stepViews.size + stepsAtATime;
      if (undrawn > 0) return this.#onChange();
      this.pause(false);
      void streams?.searchEarlier();
    };
  }
}

/**
 * Says how far back the feed is complete.
 * @param {Streams | undefined} streams
 * @returns {[text: string, action?: string]}
 */
function historyEnd(streams) {
  if (!streams?.history) return [''];
  const { history: { from, searching }, oldest, searchFailure } = streams;
  if (searching) return [`Searching the blocks before #${grouped(from)}…`, 'Search earlier'];
  if (searchFailure) return [`The blocks before #${grouped(from)} could not be searched: ${searchFailure.message}.`, 'Try again'];
  if (from > oldest) return [`Searched back to block #${grouped(from)}. The server has ${plural(from - oldest, 'earlier block')}.`, 'Search earlier'];
  return [oldest === 1 ? 'Searched back to the start of the chain.' : `Searched back to block #${grouped(oldest)}, the oldest that the server retains.`];
}

/** @param {Block} block */
function blockNode({ hash, number, time }) {
  const date = new Date(1000 * time);
  const when = Number.isNaN(date.getTime()) ? undefined : el('time', '', el('strong', '', clock.format(date)), ' ', calendar.format(date));
  when?.setAttribute('datetime', date.toISOString());
  const node = el('article', 'block',
    el('header', '', when, el('h3', '', `#${grouped(number)}`), el('span', 'badge', 'Undone by a re-org')),
    el('div', ''));
  node.dataset.hash = hash;
  return node;
}
