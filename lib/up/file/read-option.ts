import { splitDependencies } from '../../config/dependencies.js';
import { type Option, type OptionName, OPTIONS } from '../../config/options.js';
import { splitLines, splitList } from '../../config/values.js';
import { joinWords, splitWords } from '../../config/words.js';
import type { Value } from '../../documents/value.js';
import { HOLE, itemsOf, parseAt, type Scope } from './scope.js';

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
    if (!text.includes(HOLE)) return lines;
    return (shape === 'list' ? split(text) : lines).flatMap((piece) => {
      const filled = fillItem(name, item, piece.trim(), fill);
      if (shape === 'list' && split(filled).length > 1)
        item.refuse(`a variable in ${name} holds several items, and is never split: give each a variable of its own`);
      return filled === '' || filled.includes(HOLE) ? [] : [filled];
    });
  });
}

/** The command of a probe or an action is split again when it is run, so a variable in it is put in quotes. */
function fillItem(name: OptionName, item: Value, piece: string, fill: (piece: string) => string): string {
  const { shape, split, placeholder }: Option = OPTIONS[name];
  if (shape === 'list' && split !== splitDependencies) return fill(piece);
  const start = placeholder.includes('=') ? /^.*?=\s*exec:/is : /^\s*exec:/i;
  const [head] = start.exec(piece) ?? [];
  const filled = fill(head ?? piece);
  if (start.exec(filled)?.[0] !== (head && filled))
    item.refuse(
      `a variable in ${name} holds a whole command, and is never split: write exec: and its words in the file`,
    );
  if (head === undefined) return filled;
  return filled + joinWords(parseAt(item, name, piece.slice(head.length), splitWords).map(fill));
}
