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
