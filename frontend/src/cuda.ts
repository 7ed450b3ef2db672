/** CUDA as C++ with a few more words. This only colours text: the kernel decides what gets compiled. */

import { Language } from '@codemirror/language';
import { Input, Parser, PartialParse, TreeFragment } from '@lezer/common';

export const MAGIC_LINE = /^\s*(?:%%time\s+)?%%cuda(?!\S).*/;
export const CONSTRUCTOR = /\bRaw(?:Kernel|Module)\b/;
export const DEVICE_CODE = /\b__(?:global|device)__\b/;

const QUALIFIER =
  /\b__(?:global|device|host|shared|constant|managed|restrict|forceinline|noinline|grid_constant|launch_bounds|maxnreg|cluster_dims|align)__\b/;
const BUILTIN = /\b(?:threadIdx|blockIdx|blockDim|gridDim|warpSize|atomic[A-Z]\w+|__[a-z]\w*)\b/;

/** Matches a word of CUDA's own. The first group is set for a qualifier. */
export const CUDA_WORD = new RegExp(`(${QUALIFIER.source})|${BUILTIN.source}`, 'g');

const NOT_CPP = new RegExp(
  `${MAGIC_LINE.source}|${QUALIFIER.source}(?:\\([^()\\n]*\\))?|<<<.*>>>`,
  'g'
);

/** The C++ parser, shown spaces in place of what it would stumble on. */
class CudaParser extends Parser {
  constructor(private readonly cpp: Parser) {
    super();
  }

  createParse(input: Input, fragments: readonly TreeFragment[]): PartialParse {
    const text = input.read(0, input.length).replace(NOT_CPP, found => ' '.repeat(found.length));
    return this.cpp.startParse(text, fragments);
  }
}

/** It brings C++'s comment tokens and indentation with it. */
export function cudaLanguage(cpp: Language): Language {
  return new Language(cpp.data, new CudaParser(cpp.parser), [], 'cuda');
}
