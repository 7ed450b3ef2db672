import { ICellModel } from '@jupyterlab/cells';
import { Signal } from '@lumino/signaling';

import { Answer } from './protocol';

export const NO_ANSWER: Answer = { phase: 'none', lines: [], marks: [] };

const slots = new WeakMap<ICellModel, Slot>();
let lastVersion = 0;

/** The answer for one cell. It belongs to the model, since a cell off screen may have no editor. */
export class Slot {
  version = ++lastVersion;
  /** Not the cell's own id, which a merged notebook may hold twice. */
  readonly id = String(this.version);
  answer = NO_ANSWER;
  readonly edited = new Signal<this, void>(this);
  readonly answered = new Signal<this, void>(this);
  private answerVersion = 0;

  static of(cell: ICellModel): Slot {
    return slots.get(cell) ?? new Slot(cell);
  }

  private constructor(cell: ICellModel) {
    slots.set(cell, this);
    cell.sharedModel.changed.connect((_, change) => {
      if (change.sourceChange) {
        this.version = ++lastVersion;
        this.edited.emit();
      }
    });
  }

  /** Whether `answer` is about the text as it stands. */
  get isCurrent(): boolean {
    return this.answerVersion === this.version;
  }

  /** Take an answer, unless it is about older text. */
  offer(answer: Answer, version = this.version): void {
    if (version === this.version) {
      this.answer = answer;
      this.answerVersion = version;
      this.answered.emit();
    }
  }
}
