/** What the browser and `kernellab/notebook/checking/` say to each other. */

/** Names the comm's target and the control channel's message type. */
export const TARGET = 'kernellab';

/** The comm's id tells where requests go. A running cell holds up the shell, but not the control channel. */
export const ROUTES: Record<string, 'control' | 'shell' | undefined> = {
  'kernellab:control': 'control',
  'kernellab:shell': 'shell'
};

export interface CellText {
  id: string;
  /** Changes whenever `text` does. An answer names the version that it is about. */
  version: number;
  text: string;
}

export type Request = { type: 'hello' } | { type: 'check'; notebook: string; cells: CellText[] };

/** An underline. Offsets count UTF-16 units from the start of the cell. */
export interface Mark {
  from: number;
  to: number;
  severity: 'error' | 'warning' | 'info';
  message: string;
}

export interface Phrase {
  text: string;
  tone: 'plain' | 'name' | 'quiet' | 'good' | 'warning' | 'error';
}

export interface Answer {
  phase: 'none' | 'unchecked' | 'compiling' | 'ready' | 'failed';
  lines: Phrase[][];
  marks: Mark[];
}

export interface Status {
  type: 'status';
  /** Differs after each `%load_ext`. */
  service: string;
  text: string;
}

export interface Answers {
  type: 'answers';
  notebook: string;
  cells: { id: string; version: number; answer: Answer }[];
}

export type Event = Status | Answers | { type: 'goodbye' };
