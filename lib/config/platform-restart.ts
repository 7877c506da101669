import { BadValue, splitList } from '../values/basic.js';

const WORDS = ['no', 'on-failure', 'always'];
const HIGHEST_CODE = 255;
export const EXIT_CODES = Array.from({ length: HIGHEST_CODE + 1 }, (_, code) => code);
/** A tombstone cuts longer texts. */
const MAX_LENGTH = 300;

/** Reads one of the words, or the exit codes that the platform retries, as in `42,100-110`. The tombstone has the same text. */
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

/** Writes the setting for these codes. `wantsList` avoids `on-failure`, since only a listed code holds back `--release-on exit`. */
export function describeRetries(codes: readonly number[], wantsList: boolean): string {
  if (codes.length === 0) return 'no';
  if (codes.length === EXIT_CODES.length) return 'always';
  if (isEveryFailure(codes) && !wantsList) return 'on-failure';
  const firsts = codes.filter((code, index) => codes[index - 1] !== code - 1);
  const lasts = codes.filter((code, index) => codes[index + 1] !== code + 1);
  return firsts.map((first, index) => (first === lasts[index] ? first : `${first}-${lasts[index]}`)).join(',');
}

export function isEveryFailure(codes: readonly number[]): boolean {
  return codes.length === HIGHEST_CODE && codes[0] === 1;
}

/** Whether the platform starts a wrapper again after this code. Undefined if the wrapper does not say. */
export function willRestart(platformRestart: string | undefined, exitCode: number | undefined): boolean | undefined {
  if (platformRestart === undefined) return undefined;
  if (platformRestart === 'on-failure') return exitCode !== 0;
  return platformRestart === 'always' || isListedForRetry(platformRestart, exitCode);
}

/** A keystone that exits with a listed code will run again, so the work is not over. */
export function isListedForRetry(platformRestart: string | undefined, exitCode = NaN): boolean {
  return rangesOf(platformRestart ?? '').some(([first, last]) => first <= exitCode && exitCode <= last);
}

function rangesOf(text: string): [number, number][] {
  return splitList(text).map((item) => {
    const [, first, last = first] = /^(\d{1,3})(?:-(\d{1,3}))?$/.exec(item) ?? [];
    return [Number(first), Number(last)];
  });
}
