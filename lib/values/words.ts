import { BadValue } from './basic.js';

const PIECE =
  /(?<space>[ \t\r\n]+)|'(?<single>[^']*)'|"(?<double>(?:[^"\\]|\\.)*)"|\\(?<escaped>.)|(?<open>['"\\])|./gsu;

/**
 * Splits as a POSIX shell quotes, and expands nothing. The libraries for this either expand variables or get
 * backslashes wrong, and so would run a command other than the one written.
 */
export function splitWords(command: string): string[] {
  const words: string[] = [];
  let word: string | undefined;
  for (const { 0: piece, groups = {} } of command.matchAll(PIECE)) {
    const { space, single, double, escaped, open } = groups;
    if (open) throw new BadValue('a command whose quotes are all closed');
    if (space) {
      if (word !== undefined) words.push(word);
      word = undefined;
    } else if (escaped !== '\n') {
      word = (word ?? '') + (single ?? double?.replace(/\\(?:\n|([$`"\\]))/g, '$1') ?? escaped ?? piece);
    }
  }
  return word === undefined ? words : [...words, word];
}

/** The inverse of `splitWords`. */
export function joinWords(words: readonly string[]): string {
  const quote = (word: string): string => `'${word.replaceAll("'", String.raw`'\''`)}'`;
  return words.map((word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : quote(word))).join(' ');
}
