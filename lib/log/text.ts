// Text for people: escaping, durations, colour and "did you mean".
import { distance } from 'fastest-levenshtein';

// Control characters, line separators, the marks that reverse the direction of text, and what YAML forbids.
// eslint-disable-next-line no-control-regex -- \p{Cc} would take half a millisecond to compile
const UNPRINTABLE = /[\0-\x1f\x7f-\x9f\u2028\u2029\u200e\u200f\u202a-\u202e\u2066-\u2069\ufeff\ufffe\uffff]/gu;

/** Makes text safe for one line of a log, a terminal or a quoted YAML or JSON string. */
export function printable(text: string): string {
  return text.replace(UNPRINTABLE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

/** Hides the credentials and the query string of every URL in the text. */
export function redactUrls(text: string): string {
  return text.replace(/:\/\/\S*/g, (rest) => rest.replace(/^:\/\/[^?]*@/, '://***@').replace(/\?.*/, '?***'));
}

/** Quotes a user's value for a message, shortened and with the secrets in URLs hidden. */
export function quoted(value: string): string {
  const shown = redactUrls(value.slice(0, 1000));
  return JSON.stringify(shown.length > 200 ? `${shown.slice(0, 200)}...` : shown);
}

export function formatDuration(ms: number): string {
  if (ms < 1000) return `${Math.round(ms)}ms`;
  if (ms < 59_950) return `${Number((ms / 1000).toFixed(1))}s`;
  const seconds = Math.round(ms / 1000);
  const parts = { h: Math.floor(seconds / 3600), m: Math.floor(seconds / 60) % 60, s: seconds % 60 };
  return Object.entries(parts)
    .map(([unit, count]) => (count > 0 ? `${count}${unit}` : ''))
    .join('');
}

const COLOURS = { red: 31, green: 32, yellow: 33, blue: 34, magenta: 35, cyan: 36, dim: 2 };

export type Colour = keyof typeof COLOURS;
export type Paint = (colour: Colour, text: string) => string;

export function painterFor(isTerminal: boolean, env: { NO_COLOR?: string; TERM?: string }): Paint {
  const hasColour = isTerminal && !env.NO_COLOR && env.TERM !== 'dumb';
  return (colour, text) => (hasColour && text !== '' ? `\x1b[${COLOURS[colour]}m${text}\x1b[0m` : text);
}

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
