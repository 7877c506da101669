import { splitDependencies } from '../../config/dependencies.js';
import { type Option, type OptionName, OPTIONS } from '../../config/options.js';
import { splitLines, splitList } from '../../config/values.js';
import { joinWords, splitWords } from '../../config/words.js';
import type { Value } from '../../documents/value.js';
import { HOLE, itemsOf, parseAt, type Scope } from './scope.js';
import { refuseShellSyntax } from './shell-syntax.js';

/** What a wrapper would be given as flags. Undefined leaves the option at its default. */
export function readOption(name: OptionName, value: Value, scope: Scope): string[] | undefined {
  const { shape, split = splitList }: Option = OPTIONS[name];
  if (shape === 'single' || value.isEmpty) {
    const text = scope.optionalText(value);
    return text === undefined ? undefined : [text];
  }
  return itemsOf(value).flatMap((item) => {
    const { text, fill } = scope.template(item);
    const lines = shape === 'lines' && !value.isList ? splitLines(text) : [text];
    const pieces = shape === 'list' ? split(text) : lines;
    for (const piece of pieces) {
      const head = headOfCommand(name, piece);
      if (head) refuseShellSyntax(item, piece.slice(head.length), scope, `exec:sh -c '...'`);
    }
    if (!text.includes(HOLE)) return lines;
    return pieces.flatMap((piece) => {
      const filled = fillItem(name, item, piece.trim(), fill);
      if (shape === 'list' && split(filled).length > 1)
        item.refuse(`a variable in ${name} holds several items, and is never split: give each a variable of its own`);
      return filled === '' || filled.includes(HOLE) ? [] : [filled];
    });
  });
}

/** The command of a probe or an action is split again when it is run, so a variable in it is put in quotes. */
function fillItem(name: OptionName, item: Value, piece: string, fill: (piece: string) => string): string {
  const head = headOfCommand(name, piece);
  const filled = fill(head ?? piece);
  if (headOfCommand(name, filled) !== (head && filled))
    item.refuse(
      `a variable in ${name} holds a whole command, and is never split: write exec: and its words in the file`,
    );
  if (head === undefined) return filled;
  return filled + joinWords(parseAt(item, name, piece.slice(head.length), splitWords).map(fill));
}

/** All of an item up to its `exec:`, if it has a command. */
function headOfCommand(name: OptionName, item: string): string | undefined {
  const { shape, split, placeholder }: Option = OPTIONS[name];
  if (shape === 'list' && split !== splitDependencies) return undefined;
  return (placeholder.includes('=') ? /^.*?=\s*exec:/is : /^\s*exec:/i).exec(item)?.[0];
}
