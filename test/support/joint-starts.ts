import { SERVES } from './peers.js';

/** Starts a short `main` and its `side` at the same moment, in alternating order, and gives the distinct exit codes. */
export async function codesOfJointStarts(pod, rounds) {
  const codes = new Set();
  for (let round = 0; round < rounds; round++) {
    const run = ['--run-id', `round-${round}`];
    const starts = [
      () => pod.wrap('main', run, ['true']),
      () => pod.wrap('side', [...run, ...SERVES], ['sleep', '999']),
    ];
    const wrappers = (round % 2 ? starts : starts.reverse()).map((start) => start());
    for (const { code } of wrappers) codes.add(await code);
  }
  return [...codes];
}
