import { BadValue, splitList } from './values.js';

const WORDS = ['no', 'on-failure', 'always'];
const HIGHEST_CODE = 255;
/** A tombstone cuts longer texts. */
const MAX_LENGTH = 300;

/** One of the words, or the exit codes that the platform retries, as in `42,100-110`. It is published as it is. */
export function parsePlatformRestart(text: string): string {
  const word = text.toLowerCase();
  if (WORDS.includes(word)) return word;
  const ranges = rangesOf(text);
  if (ranges.length === 0 || !ranges.every(([first, last]) => first <= last && last <= HIGHEST_CODE)) {
    throw new BadValue(`one of ${WORDS.join(', ')}, or the exit codes that are retried, such as 42,100-110`);
  }
  const codes = splitList(text).join(',');
  if (codes.length > MAX_LENGTH)
    throw new BadValue(`at most ${MAX_LENGTH} characters: join neighbouring codes, as in 100-110`);
  return codes;
}

/** Whether the platform starts a wrapper again after this code. Undefined if the wrapper does not say. */
export function willRestart(platformRestart: string | undefined, exitCode: number | undefined): boolean | undefined {
  if (platformRestart === undefined) return undefined;
  if (platformRestart === 'on-failure') return exitCode !== 0;
  return platformRestart === 'always' || isListedForRetry(platformRestart, exitCode);
}

/** A keystone's end with such a code is not the end of the work. */
export function isListedForRetry(platformRestart: string | undefined, exitCode = NaN): boolean {
  return rangesOf(platformRestart ?? '').some(([first, last]) => first <= exitCode && exitCode <= last);
}

function rangesOf(text: string): [number, number][] {
  return splitList(text).map((item) => {
    const [, first, last = first] = /^(\d{1,3})(?:-(\d{1,3}))?$/.exec(item) ?? [];
    return [Number(first), Number(last)];
  });
}
