import fc from 'fast-check';

/** Gives one of its arguments. A choice that is listed twice is twice as likely. */
export type Pick = <const Choice>(...choices: Choice[]) => Choice;

export function pickerFor(seed: number): Pick {
  const [draw] = fc.sample(fc.gen(), { seed, numRuns: 1, unbiased: true });
  if (!draw) throw new Error('fast-check gave no sample');
  return (...choices) => draw(() => fc.constantFrom(...choices));
}
