import { JupyterFrontEndPlugin } from '@jupyterlab/application';
import { ICellModel } from '@jupyterlab/cells';
import {
  EditorExtensionRegistry,
  IEditorExtensionRegistry,
  IEditorLanguageRegistry
} from '@jupyterlab/codemirror';
import { INotebookTracker, NotebookPanel } from '@jupyterlab/notebook';
import { IStatusBar } from '@jupyterlab/statusbar';

import { Checker } from './checker';
import { cudaLanguage } from './cuda';
import { drawAnswers } from './drawing';
import { highlightCuda } from './highlight';
import { Indicator } from './indicator';
import { Link } from './link';
import { Slot } from './slot';

const editor: JupyterFrontEndPlugin<void> = {
  id: 'kernellab:editor',
  description: 'Colours CUDA in code cells, and draws what the compiler says of it.',
  autoStart: true,
  requires: [IEditorExtensionRegistry, IEditorLanguageRegistry],
  async activate(_, extensions: IEditorExtensionRegistry, languages: IEditorLanguageRegistry) {
    const cpp = await languages.getLanguage('text/x-c++src');
    const cuda = cudaLanguage(cpp!.support!.language);
    extensions.addExtension({
      name: 'kernellab',
      factory({ model }) {
        const cell = model as ICellModel;
        if (cell.type !== 'code') {
          return null;
        }
        return EditorExtensionRegistry.createImmutableExtension([
          highlightCuda(cuda, cell.sharedModel.getSource()),
          drawAnswers(Slot.of(cell))
        ]);
      }
    });
  }
};

const links = new WeakMap<NotebookPanel['context'], Link>();

/** Several views of a notebook share a context, and so one link and one checker. */
function linkFor({ context }: NotebookPanel): Link {
  const known = links.get(context);
  if (known) {
    return known;
  }
  const link = new Link(context.sessionContext);
  const checker = new Checker(context, link);
  context.disposed.connect(() => {
    checker.dispose();
    link.dispose();
  });
  links.set(context, link);
  return link;
}

const checking: JupyterFrontEndPlugin<void> = {
  id: 'kernellab:checking',
  description: 'Has the kernel compile CUDA as it is typed.',
  autoStart: true,
  requires: [INotebookTracker],
  optional: [IStatusBar],
  activate(_, notebooks: INotebookTracker, statusBar: IStatusBar | null) {
    const attach = (panel: NotebookPanel) => {
      const link = linkFor(panel);
      if (!statusBar) {
        const indicator = new Indicator();
        indicator.follow(link);
        panel.toolbar.addItem('kernellab', indicator);
      }
    };
    notebooks.forEach(attach);
    notebooks.widgetAdded.connect((_, panel) => attach(panel));

    if (statusBar) {
      const item = new Indicator();
      notebooks.currentChanged.connect((_, panel) => item.follow(panel ? linkFor(panel) : undefined));
      statusBar.registerStatusItem('kernellab', { item, align: 'left', rank: 3 });
    }
  }
};

export default [editor, checking];
