import { ICellModel } from '@jupyterlab/cells';
import { NotebookPanel } from '@jupyterlab/notebook';
import { Signal } from '@lumino/signaling';

import { CONSTRUCTOR, DEVICE_CODE, MAGIC_LINE } from './cuda';
import { Link } from './link';
import { Answer, Answers } from './protocol';
import { NO_ANSWER, Slot } from './slot';

const PAUSE_MS = 150;

const HINT: Answer = {
  phase: 'unchecked',
  lines: [[{ text: 'Run %load_ext kernellab to compile this as you type', tone: 'quiet' }]],
  marks: []
};

/** Sends a notebook's code at each pause in typing, and hands the answers to its cells. */
export class Checker {
  private timer = 0;
  /** Tells this notebook's answers from those for other notebooks and pages on the same kernel. */
  private id = '';

  constructor(
    private readonly context: NotebookPanel['context'],
    private readonly link: Link
  ) {
    link.renewed.connect(this.startAfresh, this);
    link.executed.connect(this.checkAfterPause, this);
    link.answered.connect(this.deliver, this);
    context.model.cells.changed.connect(this.watchCells, this);
    this.watchCells();
    this.startAfresh();
  }

  dispose(): void {
    window.clearTimeout(this.timer);
    Signal.clearData(this);
  }

  private get cells(): ICellModel[] {
    return [...this.context.model.cells].filter(cell => cell.type === 'code');
  }

  private watchCells(): void {
    for (const cell of this.cells) {
      Slot.of(cell).edited.connect(this.checkAfterPause, this);
    }
    this.checkAfterPause();
  }

  /** The service sends only what has changed, so a new id is the way to ask for everything. */
  private startAfresh(): void {
    this.id = Math.random().toString(36).slice(2);
    this.cells.forEach(cell => Slot.of(cell).offer(NO_ANSWER));
    this.check();
  }

  private checkAfterPause(): void {
    window.clearTimeout(this.timer);
    this.timer = window.setTimeout(() => this.check(), PAUSE_MS);
  }

  /** Every cell goes each time: one cell's string may be compiled with another's options. */
  private check(): void {
    if (!this.link.status) {
      this.hint();
      return;
    }
    const cells = this.cells.map(cell => {
      const { id, version } = Slot.of(cell);
      return { id, version, text: cell.sharedModel.getSource() };
    });
    this.link.send({ type: 'check', notebook: this.id, cells });
  }

  private hint(): void {
    const texts = this.cells.map(cell => cell.sharedModel.getSource());
    const compilesStrings = texts.some(text => CONSTRUCTOR.test(text));
    const holdsCuda = texts.map(text => MAGIC_LINE.test(text) || (compilesStrings && DEVICE_CODE.test(text)));
    this.cells.forEach((cell, index) => Slot.of(cell).offer(holdsCuda[index] ? HINT : NO_ANSWER));
    // A notebook that has nothing to do with the lab sends its kernel nothing.
    if (holdsCuda.includes(true) || texts.some(text => text.includes('kernellab'))) {
      this.link.seek();
    }
  }

  private deliver(_: Link, event: Answers): void {
    if (event.notebook !== this.id) {
      return;
    }
    const slots = new Map(this.cells.map(cell => [Slot.of(cell).id, Slot.of(cell)]));
    for (const { id, version, answer } of event.cells) {
      slots.get(id)?.offer(answer, version);
    }
  }
}
