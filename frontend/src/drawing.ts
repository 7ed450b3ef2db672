import { setDiagnostics } from '@codemirror/lint';
import { Extension, StateEffect, StateField } from '@codemirror/state';
import { EditorView, Panel, showPanel, ViewPlugin } from '@codemirror/view';

import { Answer, Phrase } from './protocol';
import { NO_ANSWER, Slot } from './slot';

/** What the line under a cell shows. It is `stale` from an edit until that edit's result. */
interface Summary extends Pick<Answer, 'phase' | 'lines'> {
  stale: boolean;
}

const setAnswer = StateEffect.define<Answer>();

const summary = StateField.define<Summary>({
  create: () => ({ ...NO_ANSWER, stale: false }),
  update(shown, transaction) {
    const answer = transaction.effects.find(effect => effect.is(setAnswer))?.value;
    if (answer?.phase === 'compiling') {
      // The old lines stay, so that the notebook does not jump at every pause.
      return { phase: answer.phase, lines: shown.lines, stale: true };
    }
    if (answer) {
      return { ...answer, stale: false };
    }
    return transaction.docChanged && !shown.stale ? { ...shown, stale: true } : shown;
  },
  provide: field => showPanel.from(field, ({ phase }) => (phase === 'none' ? null : summaryPanel))
});

function element(name: string, className: string, ...children: (Node | string)[]): HTMLElement {
  const node = document.createElement(name);
  node.className = className;
  node.append(...children);
  return node;
}

function lineElement(line: Phrase[]): HTMLElement {
  const phrases = line.map(({ text, tone }) => element('span', `kl-tone-${tone}`, text));
  return element('div', 'kl-summary-line', ...phrases);
}

function summaryPanel(view: EditorView): Panel {
  const dom = element('div', 'kl-summary');
  const draw = ({ phase, lines, stale }: Summary) => {
    dom.dataset.phase = phase;
    dom.dataset.stale = String(stale);
    dom.replaceChildren(
      element('div', 'kl-summary-lines', ...lines.map(lineElement)),
      element('div', 'kl-tone-quiet', phase === 'compiling' ? 'compiling…' : '')
    );
  };
  draw(view.state.field(summary));
  return {
    dom,
    update({ state, startState }) {
      if (state.field(summary) !== startState.field(summary, false)) {
        draw(state.field(summary));
      }
    }
  };
}

/** Keeps an editor's underlines and summary in step with its cell's slot. */
export function drawAnswers(slot: Slot): Extension {
  const follow = ViewPlugin.define(view => {
    const draw = () => {
      const { answer } = slot;
      const isBlank = answer.phase === 'none' && view.state.field(summary).phase === 'none';
      if (!slot.isCurrent || isBlank) {
        return;
      }
      const marks = answer.phase === 'compiling' ? {} : setDiagnostics(view.state, answer.marks);
      view.dispatch(marks, { effects: setAnswer.of(answer) });
    };
    slot.answered.connect(draw);
    // An editor made late, on scrolling, catches up; a view may not be changed while it is being built.
    const catchUp = window.setTimeout(draw);
    return {
      destroy() {
        window.clearTimeout(catchUp);
        slot.answered.disconnect(draw);
      }
    };
  });
  return [summary, follow];
}
