import { Language, language, syntaxTree } from '@codemirror/language';
import { Compartment, EditorState, Extension, Prec, Range } from '@codemirror/state';
import { Decoration, DecorationSet, EditorView, ViewPlugin } from '@codemirror/view';
import { jupyterHighlightStyle } from '@jupyterlab/codemirror';
import { Tree } from '@lezer/common';
import { highlightTree } from '@lezer/highlight';

import { CUDA_WORD, DEVICE_CODE, MAGIC_LINE } from './cuda';

type Marks = Range<Decoration>[];

const STRING_BODY = /^(\w*("""|'''|"|'))([^]*?)\2?$/;

function mark(className: string, from: number, to: number): Range<Decoration> {
  return Decoration.mark({ class: className }).range(from, to);
}

function wordMarks(code: string, tree: Tree, offset: number): Marks {
  return [...code.matchAll(CUDA_WORD)]
    .filter(({ index }) => !/Comment|String/.test(tree.resolveInner(index, 1).name))
    .map(({ 0: word, 1: qualifier, index }) =>
      mark(qualifier ? 'kl-qualifier' : 'kl-builtin', offset + index, offset + index + word.length)
    );
}

/** Colours for one Python string literal, if it holds device code. */
function stringMarks(literal: string, start: number, cuda: Language): Marks {
  const [, opening, , code] = STRING_BODY.exec(literal) ?? [];
  if (!code || !DEVICE_CODE.test(code)) {
    return [];
  }
  const offset = start + opening.length;
  const tree = cuda.parser.parse(code);
  const marks = [mark('kl-embedded', offset, offset + code.length)];
  highlightTree(tree, jupyterHighlightStyle, (from, to, classes) => {
    marks.push(mark(classes, offset + from, offset + to));
  });
  return [...marks, ...wordMarks(code, tree, offset)];
}

function decorate(state: EditorState, cuda: Language): DecorationSet {
  const text = state.doc.toString();
  const tree = syntaxTree(state);
  const magic = MAGIC_LINE.exec(text);
  let marks: Marks = [];
  if (magic) {
    marks = [mark('kl-magic', 0, magic[0].length), ...wordMarks(text, tree, 0)];
  } else if (DEVICE_CODE.test(text)) {
    tree.iterate({
      enter({ name, from, to }) {
        const isString = name === 'String' || name === 'FormatString';
        if (isString) {
          marks = marks.concat(stringMarks(text.slice(from, to), from, cuda));
        }
        return !isString;
      }
    });
  }
  return Decoration.set(marks, true);
}

/** Colours CUDA in Python strings, and makes CUDA the language of a cell that starts with `%%cuda`. */
export function highlightCuda(cuda: Language, initialText: string): Extension {
  const override = new Compartment();
  const languageFor = (text: string) => (MAGIC_LINE.test(text) ? Prec.highest(cuda) : []);

  const switchLanguage = EditorState.transactionExtender.of(({ docChanged, newDoc, startState }) => {
    const text = docChanged ? newDoc.toString() : null;
    if (text === null || MAGIC_LINE.test(text) === (startState.facet(language) === cuda)) {
      return null;
    }
    return { effects: override.reconfigure(languageFor(text)) };
  });

  const colours = ViewPlugin.define(
    (view: EditorView) => ({
      decorations: decorate(view.state, cuda),
      update({ state, startState, docChanged }) {
        if (docChanged || syntaxTree(state) !== syntaxTree(startState)) {
          this.decorations = decorate(state, cuda);
        }
      }
    }),
    { decorations: plugin => plugin.decorations }
  );

  return [override.of(languageFor(initialText)), switchLanguage, Prec.highest(colours)];
}
