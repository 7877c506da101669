import { distance } from 'fastest-levenshtein';

const LONGEST_NAME = 100;

/** The end of a sentence about a name that was not found: ": did you mean proxy?", or nothing if no name is similar. */
export function didYouMean(given: string, known: readonly string[]): string {
  const name = given.slice(0, LONGEST_NAME);
  const letters = (text: string): string => [...text.toLowerCase()].sort().join('');
  // "jbo" is one slip away from "job", although the edit distance makes it two.
  const slips = (other: string): number => (letters(other) === letters(name) ? 1 : distance(name, other));
  const ranked = known.filter((other) => other !== name).map((other) => ({ other, count: slips(other) }));
  const [nearest] = ranked.sort((a, b) => a.count - b.count);
  return nearest && nearest.count <= Math.max(1, name.length / 3) ? `: did you mean ${nearest.other}?` : '';
}

/** Like `didYouMean`, but lists every known name if none is similar. */
export function suggestOneOf(given: string, known: readonly string[]): string {
  return didYouMean(given, known) || `: choose from ${known.join(', ')}.`;
}
